/* A program may close descriptors that it does not know, and reuse their numbers. The library then
 * never writes to or closes what the program opened: it recovers, or ends the job and says why. */
#include "../job/jobs.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define NUMBERS 640 /* above any that the library has in these jobs */
#define FILE_BYTES (8 * MIB)

static int file = -1;
static bool reused[NUMBERS];

static void open_file(void)
{
    file = memfd_create("the program's", 0);
    CHECK(file >= 0 && !ftruncate(file, FILE_BYTES) && pwrite(file, "kept", 4, 0) == 4);
}

/* Closes everything, and puts the program's file under every number that was open. */
static void close_and_reuse(void)
{
    for (int i = STDERR_FILENO + 1; i < NUMBERS; i++)
        reused[i] = fcntl(i, F_GETFD) >= 0;
    closefrom(STDERR_FILENO + 1);
    open_file();
    for (int i = 0; i < NUMBERS; i++)
        CHECK(!reused[i] || dup2(file, i) == i);
}

static void check_file(void)
{
    struct stat ours, other;
    char text[8] = "";
    CHECK(!fstat(file, &ours) && pread(file, text, sizeof text, 0) == sizeof text);
    CHECK(!memcmp(text, "kept\0\0\0", sizeof text) && ours.st_size == FILE_BYTES);
    CHECK_EQUAL(ours.st_blocks * S_BLKSIZE, sysconf(_SC_PAGESIZE));
    CHECK_EQUAL(lseek(file, 0, SEEK_CUR), 0);
    for (int i = 0; i < NUMBERS; i++)
        CHECK(!reused[i] || (!fstat(i, &other) && other.st_ino == ours.st_ino));
}

static long kept_global = 7;

static void check_fork(void)
{
    pid_t child = fork();
    if (!child) {
        check_file();
        _exit(kept_global++ != 7);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status && kept_global == 7);
}

static void run_instance(void)
{
    shmem_init();
    ring_check();
    shmem_finalize();
}

SCENARIO(before_init)
{
    close_and_reuse();
    check_fork();
    run_instance();
    check_file();
}

SCENARIO(between_instances)
{
    run_instance();
    close_and_reuse();
    run_instance();
    check_fork();
    check_file();
}

LISTED_TEST(closing_before_init_is_harmless) { assert_works(2, "before_init", NULL); }
LISTED_TEST(closing_between_instances_is_harmless) { assert_works(2, "between_instances", NULL); }

static void *sleep_for_ever(void *unused)
{
    (void)unused;
    compute_for_ever();
}

SCENARIO(before_init_with_a_thread)
{
    close_and_reuse();
    CHECK(!pthread_create(&(pthread_t){0}, NULL, sleep_for_ever, NULL));
    shmem_init();
    shmem_long_p(shmem_malloc(sizeof(long)), 1, 0);
    check_file();
    shmem_barrier_all();
    shmem_long_p(&kept_global, 1, 0);
    shmem_finalize();
}

LISTED_TEST(globals_that_cannot_be_shared_again_are_refused)
{
    assert_reported(job_run(2, "before_init_with_a_thread", NULL), "not symmetric",
                    "closed their descriptor");
}

/* Replaces the descriptors whose names in /proc begin with `kind`. */
static void replace(const char *kind, int with)
{
    int replaced = 0;
    for (int i = STDERR_FILENO + 1; i < NUMBERS; i++) {
        char name[256] = "";
        if (i != with && readlink(text_of("/proc/self/fd/%d", i), name, sizeof name - 1) > 0 &&
            strstr(name, kind) == name)
            replaced += reused[i] = dup2(with, i) == i;
    }
    CHECK(replaced);
}

SCENARIO(memfds_during_the_job)
{
    shmem_init();
    char *block = memset(shmem_malloc_with_hints(4 * MIB, SHMEMX_MALLOC_SPARSE), 1, 3 * MIB);
    CHECK(shmem_malloc(1));
    open_file();
    replace("/memfd:isomem", file);
    CHECK(!shmemx_heap_discard(block, MIB) && !block[0] && block[MIB]);
    block = shmem_realloc(block, 64 * MIB);
    CHECK(block && !block[0] && block[3 * MIB - 1]);
    CHECK(shmemx_heap_usage().committed >= 2 * MIB);
    shmem_free(block);
    if (setting_is("FORK", "yes"))
        check_fork();
    ring_check();
    shmem_finalize();
    check_file();
}

LISTED_TEST(memory_works_on_without_its_descriptors)
{
    assert_works(2, "memfds_during_the_job", NULL);
    struct process *job = job_run(2, "memfds_during_the_job", WORDS("FORK=yes"));
    assert_int_equal(job->status, 0);
    assert_contains(job->err, "PE 1: fork", "cannot use the heap", "closed its descriptor");
}

SCENARIO(without_standard_streams)
{
    int errors = dup(STDERR_FILENO), working = 0;
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        close(stream);
    shmem_init();
    ring_check();
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        working += write(stream, "junkjunk", 8) >= 0 || errno != EBADF;
    CHECK(dup2(errors, STDERR_FILENO) == STDERR_FILENO && !working);
    ring_check();
    shmem_finalize();
}

static void assert_streams_stay_closed(const char *network)
{
    assert_clean(job_run(2, "without_standard_streams", WORDS("ISOMEM_NODE_SIZE=1", network)));
}

LISTED_TEST(our_sockets_do_not_replace_closed_standard_streams)
{
    assert_streams_stay_closed("ISOMEM_NETWORK=tcp");
}

LISTED_TEST(ucx_does_not_replace_closed_standard_streams)
{
    SKIP_IF(!WITH_UCX, "built without UCX");
    assert_streams_stay_closed("ISOMEM_NETWORK=ucx");
}
