/* Like a statically linked allocator: its state is global, threads change it under a lock, and it
 * registers fork handlers before any constructor of the program has run. */
#include "check.h"
#include "early.h"

#include <pthread.h>
#include <shmem.h>
#include <stdatomic.h>
#include <sys/wait.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* These are equal whenever the lock is free. They lie far apart, so copying takes a while. */
static volatile struct {
    long first, between[1 << 15], last;
} counts = {.between = {1}};
static volatile int prepared, is_child;
static atomic_int done;

static void prepare(void)
{
    pthread_mutex_lock(&lock);
    prepared++;
}

static void in_parent(void) { pthread_mutex_unlock(&lock); }

static void in_child(void)
{
    is_child = 1;
    pthread_mutex_unlock(&lock);
}

void program_start_early(void) { pthread_atfork(prepare, in_parent, in_child); }

static void *work(void *unused)
{
    while (!done) {
        pthread_mutex_lock(&lock);
        counts.first++;
        counts.last++;
        pthread_mutex_unlock(&lock);
        usleep(1);
    }
    return unused;
}

int main(void)
{
    static int box;
    pthread_t thread;
    shmem_init();
    CHECK(!pthread_create(&thread, NULL, work, NULL));
    for (int round = 1; round <= 20; round++) {
        pid_t child = fork();
        if (!child) {
            CHECK(is_child && prepared == round && counts.first == counts.last);
            CHECK(!pthread_mutex_trylock(&lock));
            _exit(0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && !status && !is_child);
    }
    done = 1;
    pthread_join(thread, NULL);
    shmem_int_p(&box, 1, 1 - shmem_my_pe());
    shmem_finalize();
    return box != 1;
}
