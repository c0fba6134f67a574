/* A child never writes its parent's memory, whoever's handlers run first and however it is made. */
#include "../job/jobs.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* LeakSanitizer warns in a child about the threads that it does not have. */
#define NO_LEAK_CHECK "LSAN_OPTIONS=detect_leaks=0"
#define RUN(...) process_run(WORDS(OSHRUN, "-np", "2", __VA_ARGS__), WORDS(NO_LEAK_CHECK))

LISTED_TEST(a_static_allocator_with_threads_survives_forks)
{
    assert_clean(RUN((BUILT "/allocator_shared")));
    if (!strstr(SANITIZE, "thread"))
        assert_clean(RUN((BUILT "/allocator_archive")));
}

LISTED_TEST(an_earlier_librarys_handler_writes_to_the_childs_own_copies)
{
    SKIP_IF(*SANITIZE, "with a sanitizer the child inherits the globals until our handler runs");
    assert_clean(RUN((BUILT "/loader_plain"), LIBRARY, "put"));
}

LISTED_TEST(an_executable_with_earlier_handlers_keeps_its_globals_private)
{
    assert_clean(RUN((BUILT "/loader_with_handlers"), LIBRARY));
    assert_reported(RUN((BUILT "/loader_with_handlers"), LIBRARY, "put"), "not symmetric",
                    "fork handlers", "link the executable");
}

static volatile int global = 1;

/* Returns how the child ended, which is 0 if it could use its own copies. */
static int scribble_in_child(pid_t (*make_child)(void))
{
    shmem_init();
    volatile int *block = shmem_calloc(1, sizeof *block);
    pid_t child = make_child();
    if (!child)
        _exit(++global != 2 || ++*block != 1);
    int status;
    CHECK(waitpid(child, &status, 0) == child && global == 1 && *block == 0);
    ring_check();
    shmem_finalize();
    return status;
}

#if __GLIBC_PREREQ(2, 34)
SCENARIO(bare_fork) { CHECK_EQUAL(scribble_in_child(_Fork), 0); }

LISTED_TEST(a_fork_without_handlers_gets_copies_too)
{
    assert_clean(RUN(self_path(), "bare_fork"));
}
#endif

static pid_t raw_clone(void) { return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0); }

SCENARIO(raw_clone)
{
    CHECK(!setrlimit(RLIMIT_CORE, &(struct rlimit){0}));
    CHECK_EQUAL(WTERMSIG(scribble_in_child(raw_clone)), SIGSEGV);
}

LISTED_TEST(a_raw_clone_cannot_reach_symmetric_memory)
{
    SKIP_IF(*SANITIZE, "a sanitizer's own raw clones need the globals");
    assert_clean(RUN(self_path(), "raw_clone"));
}

/* One child exits through every library's destructors. One first closes what it
 * inherited, and opens files under those numbers. */
SCENARIO(children_of_a_network)
{
    shmem_init();
    ring_check();
    for (int round = 0; round < 2; round++) {
        pid_t child = fork();
        if (!child && round) {
            closefrom(STDERR_FILENO + 1);
            for (int i = 0; i < 64; i++)
                CHECK(tmpfile());
        }
        if (!child)
            exit(0);
        int status;
        CHECK(waitpid(child, &status, 0) == child && !status);
        ring_check();
    }
    shmem_finalize();
}

LISTED_TEST(a_child_leaves_its_parents_connections_alone)
{
    assert_clean(job_run(2, "children_of_a_network", WORDS(NO_LEAK_CHECK, "ISOMEM_NODE_SIZE=1")));
}

/* The standard allows the child only _exit(), but many programs call exit() when exec fails. */
SCENARIO(vfork_and_exit)
{
    shmem_init();
    for (int round = 0; round < 2; round++) {
        /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
        pid_t child = vfork();
        if (!child)
            exit(127);
        /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
        int status;
        CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 127);
        ring_check();
    }
}

LISTED_TEST(a_vforked_child_that_calls_exit_leaves_its_parent_whole)
{
    SKIP_IF(*SANITIZE, "sanitizers replace vfork");
    assert_clean(job_run(2, "vfork_and_exit", NULL));
    assert_clean(job_run(2, "vfork_and_exit", WORDS("ISOMEM_NODE_SIZE=1")));
}
