/* Starts threads while its children start up, so that a sanitizer works in both at once. */
#include <pthread.h>
#include <shmem.h>
#include <sys/wait.h>
#include <unistd.h>

static int global;

static void *idle(void *unused) { return unused; }

int main(void)
{
    shmem_init();
    for (int round = 1; round <= 50; round++) {
        global = round;
        pid_t child = fork();
        if (!child)
            _exit(global++ != round);
        pthread_t thread;
        int status;
        if (pthread_create(&thread, NULL, idle, NULL) || pthread_join(thread, NULL) ||
            waitpid(child, &status, 0) != child || status || global != round)
            return 1;
    }
    shmem_finalize();
    return 0;
}
