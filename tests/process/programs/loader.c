/* loader LIBRARY [put]: loads isomem after a fork handler was registered, by the executable itself
 * or by another library, and forks. With `put` it also uses a global as a symmetric object. */
#include "check.h"
#include "early.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

static volatile int is_child, *volatile block;

static void in_child(void)
{
    is_child = 1;
    if (block)
        ++*block;
}

void program_start_early(void)
{
#ifdef OWN_HANDLERS
    pthread_atfork(NULL, NULL, in_child);
#else
    early_on_fork(in_child);
#endif
}

static void on_fault(int signal) { _exit(signal); }

/* The program's own handling of faults is as it was. */
static void check_signals(void)
{
    struct sigaction action;
    sigset_t blocked;
    CHECK(!sigaction(SIGSEGV, NULL, &action) && action.sa_handler == on_fault);
    CHECK(!pthread_sigmask(SIG_BLOCK, NULL, &blocked) && sigismember(&blocked, SIGSEGV));
}

int main(int argc, char **argv)
{
    static int box;
    void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
    CHECK(library);
    ((void (*)(void))dlsym(library, "shmem_init"))();
    if (argc > 2) {
        ((void (*)(int *, int, int))dlsym(library, "shmem_int_p"))(&box, 1, 0);
        block = ((void *(*)(size_t, size_t))dlsym(library, "shmem_calloc"))(1, sizeof(int));
    }

    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    signal(SIGSEGV, on_fault);
    pid_t child = fork();
    check_signals();
    CHECK_EQUAL(is_child, !child);
    CHECK(!block || *block == !child);
    if (!child)
        _exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status && !is_child && !(block && *block));
    ((void (*)(void))dlsym(library, "shmem_finalize"))();
}
