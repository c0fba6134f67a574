/* oshrun on a kernel that refuses a call, or that has more CPUs than a cpu_set_t holds. */
#include "../sandbox/filter.h"
#include "jobs.h"

SCENARIO(oshrun_without_a_call)
{
    const char *flag = getenv("FLAG");
    CHECK(flag);
    refuse((struct refusal){(unsigned)number_in("CALL"), EPERM, ALWAYS});
    execl(OSHRUN, OSHRUN, "-np", "2", flag, "sh", "-c", "echo started", NULL);
    abort();
}

static struct process *run_without(unsigned call, const char *flag)
{
    SKIP_WITHOUT_FILTERS();
    return process_run(
        WORDS(self_path(), "oshrun_without_a_call"),
        WORDS(text_of("CALL=%u", call), text_of("FLAG=%s", flag), "ASAN_OPTIONS=detect_leaks=0"));
}

LISTED_TEST(a_refused_call_is_named)
{
    static const struct {
        unsigned call;
        const char *flag, *complaint;
    } cases[] = {
        {SYS_epoll_create1, "--", "cannot watch"},
        {SYS_epoll_ctl, "--", "cannot watch"},
        {SYS_eventfd2, "--", "cannot watch"},
        {SYS_signalfd4, "--", "cannot receive signals"},
        {SYS_socketpair, "--", "cannot open a local socket"},
        {SYS_pipe2, "--", "cannot start PE 0"},
        {SYS_socket, "--host=192.0.2.1", "cannot tell whether 192.0.2.1 is this host"},
#ifdef SYS_poll
        {SYS_poll, "--", "cannot wait"},
        {SYS_epoll_wait, "--", "cannot wait"},
        {SYS_dup2, "--", "cannot connect the output of PE 0"},
#endif
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const struct process *job = run_without(cases[i].call, cases[i].flag);
        assert_contains(job->err, "oshrun: ", cases[i].complaint, strerror(EPERM));
        assert_int_not_equal(job->status, 0);
    }
}

LISTED_TEST(only_a_binding_that_was_asked_for_must_succeed)
{
    static const unsigned calls[] = {SYS_sched_setaffinity, SYS_sched_getaffinity};
    SKIP_IF(!WITH_HWLOC, "oshrun was built without hwloc");
    SKIP_IF(*SANITIZE, "sanitizers need these calls");
    for (int i = 0; i < 2; i++) {
        assert_string_equal(run_without(calls[i], "--")->out, "started\nstarted\n");
        const struct process *job = run_without(calls[i], "--bind-to=core");
        assert_contains(job->err, "cannot bind", "--bind-to none");
        assert_int_not_equal(job->status, 0);
    }
}

LISTED_TEST(pes_are_bound_beyond_the_first_1024_cpus)
{
    SKIP_IF(!WITH_HWLOC, "oshrun was built without hwloc");
    const struct process *job =
        process_run(WORDS(OSHRUN, "-np", "4", "true"),
                    WORDS(("LD_PRELOAD=" MANY_CPUS), "HWLOC_SYNTHETIC=package:4 core:256 pu:2",
                          "ASAN_OPTIONS=verify_asan_link_order=0"));
    assert_clean(job);
    assert_contains(job->out, "512 CPUs from 0\n", "512 CPUs from 512\n", "512 CPUs from 1024\n",
                    "512 CPUs from 1536\n");
}
