/* Jobs that start through PMIx alone, under Open MPI's mpirun. */
#include "../job/jobs.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static _Atomic long bytes_received, receives;

/* The library and UCX call these two in place of the C library's. PMIx's traffic is left out. */
static ssize_t count_receive(ssize_t bytes, const void *caller)
{
    Dl_info library;
    int error = errno;
    if (bytes > 0 && dladdr(caller, &library) && !strstr(library.dli_fname, "pmix")) {
        bytes_received += bytes;
        receives++;
    }
    errno = error;
    return bytes;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) ssize_t recv(int socket, void *out, size_t bytes, int flags)
{
    return count_receive(syscall(SYS_recvfrom, socket, out, bytes, flags, NULL, NULL),
                         __builtin_return_address(0));
}

__attribute__((visibility("default"))) ssize_t recvmsg(int socket, struct msghdr *message,
                                                       int flags)
{
    return count_receive(syscall(SYS_recvmsg, socket, message, flags), __builtin_return_address(0));
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static long count_descriptors(void)
{
    long count = 0;
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += *entry->d_name != '.';
    closedir(folder);
    return count;
}

enum { DESCRIPTORS, BYTES, RECEIVES, COUNTS };

SCENARIO(counts_its_start)
{
    static long counts[COUNTS];
    shmem_init();
    shmem_barrier_all();
    counts[DESCRIPTORS] = count_descriptors();
    counts[BYTES] = bytes_received;
    counts[RECEIVES] = receives;
    shmem_long_max_reduce(SHMEM_TEAM_WORLD, counts, counts, COUNTS);
    if (shmem_my_pe() == 0)
        printf("%ld %ld %ld\n", counts[DESCRIPTORS], counts[BYTES], counts[RECEIVES]);
    shmem_finalize();
}

/* Open MPI listens on every interface, so it runs where there is only loopback. */
static struct process *mpirun(int npes, const char *recovery, const char *scenario)
{
    SKIP_IF(process_run(WORDS("unshare", "--net", "true"), NULL)->status,
            "this needs the right to make a network namespace");
    return process_run(WORDS("unshare", "--net", "sh", "-c", "ip link set lo up && exec \"$@\"",
                             "sh", MPIRUN, "--allow-run-as-root", "--oversubscribe", "--mca",
                             "oob_tcp_if_include", "lo", "--mca", "orte_enable_recovery", recovery,
                             "-n", text_of("%d", npes), self_path(), scenario),
                       WORDS("ISOMEM_NODE_SIZE=1", "ASAN_OPTIONS=detect_leaks=0"));
}

static void count_start(int npes, long counts[COUNTS])
{
    struct process *job = mpirun(npes, "0", "counts_its_start");
    assert_clean(job);
    char *at = job->out;
    for (int i = 0; i < COUNTS; i++)
        assert_true((counts[i] = strtol(at, &at, 10)) > 0);
    print_message("%d PEs: at most %ld descriptors, and %ld bytes in %ld receives\n", npes,
                  counts[DESCRIPTORS], counts[BYTES], counts[RECEIVES]);
}

/* PMIX_TEST_PES asks for a larger job. */
LISTED_TEST(the_busiest_pe_at_start_grows_with_the_logarithm)
{
    const char *asked = getenv("PMIX_TEST_PES");
    int npes = asked ? (int)strtol(asked, NULL, 10) : 64;
    long few[COUNTS], many[COUNTS];
    count_start(16, few);
    count_start(npes, many);
    for (int i = 0; i < COUNTS; i++)
        assert_in_range(many[i], 0, few[i] * __builtin_ctz((unsigned)npes) / __builtin_ctz(16));
}

SCENARIO(loses_a_branch)
{
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS}));
    /* PE 1 stands between PE 0 and PEs 5 and 6 in the tree that passes on failures. */
    if (shmem_my_pe() == 1)
        raise(SIGKILL);
    shmem_barrier_all();
    int lost = -1;
    CHECK_EQUAL(shmemx_instance_lost_pes(&lost, 1), 1);
    CHECK_EQUAL(lost, 1);
    CHECK(!shmemx_instance_shrink());
    ring_check();
    SAY("one of %d\n", shmem_n_pes());
    shmem_finalize();
}

LISTED_TEST(survivors_go_on_where_the_launcher_lets_them)
{
    assert_int_equal(count_text(mpirun(7, "1", "loses_a_branch")->out, "one of 6\n"), 6);
}
