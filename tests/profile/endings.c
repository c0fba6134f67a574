/* However a profiled job ends, it does end, and says what there is of the profile. */
#include "profiled.h"

#include <signal.h>

static long word;

static void begin(void)
{
    shmem_init();
    shmem_long_p(&word, 1, (shmem_my_pe() + 1) % shmem_n_pes());
    shmem_barrier_all();
}

SCENARIO(never_finalizes)
{
    begin();
    if (shmem_my_pe() == 1)
        usleep(50000);
}

LISTED_TEST(a_job_without_finalize_has_a_whole_profile)
{
    assert_contains(line_with(profile_of(3, 2, "never_finalizes"), "profile of"), "of 3 PEs on 2");
    assert_null(strstr(profile_of(3, 0, "never_finalizes"), "only"));
}

SCENARIO(loses_a_pe)
{
    begin();
    if (shmem_my_pe() == 2)
        raise(SIGKILL);
    shmem_finalize();
}

SCENARIO(first_pe_exits_early)
{
    begin();
    if (shmem_my_pe())
        shmem_finalize();
}

SCENARIO(exits_globally)
{
    begin();
    if (shmem_my_pe() == 1)
        shmem_global_exit(3);
    shmem_finalize();
}

LISTED_TEST(a_job_that_ends_early_says_that_it_has_no_profile)
{
    const char *const scenarios[] = {"loses_a_pe", "first_pe_exits_early", "exits_globally"};
    for (int i = 0; i < 3; i++) {
        struct process *job = run_with(WORDS("--profile"), 3, 2, scenarios[i]);
        assert_int_not_equal(job->status, 0);
        assert_int_equal(count_text(job->err, "there is no profile"), 1);
    }
}

SCENARIO(outlives_a_pe)
{
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS}));
    shmem_barrier_all();
    if (shmem_my_pe() == 2)
        raise(SIGKILL);
    shmem_barrier_all();
    CHECK(shmemx_instance_status());
    shmem_finalize();
}

LISTED_TEST(a_failed_instance_reports_on_what_the_first_pe_has)
{
    assert_contains(run_with(WORDS("--profile"), 3, 2, "outlives_a_pe")->err,
                    "profile of only 1 of 3 PEs", "shmem_barrier_all");
}

SCENARIO(starts_twice)
{
    for (int i = 0; i < 2; i++) {
        begin();
        shmem_finalize();
    }
}

LISTED_TEST(each_instance_has_its_own_report_and_page)
{
    const char *page = text_of("twice.%d.html", getpid());
    struct process *job =
        job_run(2, "starts_twice", WORDS(text_of("ISOMEM_PROFILE_HTML=%s", page)));
    assert_int_equal(count_text(job->err, "profile of 2 PEs"), 2);
    assert_contains(take_file(page), "shmem_long_p");
    assert_contains(take_file(text_of("%s.2", page)), "shmem_long_p");
}

SCENARIO(outlives_the_first_pe)
{
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS}));
    shmem_barrier_all();
    if (shmem_my_pe() == 0)
        raise(SIGKILL);
    shmem_barrier_all();
    CHECK(!shmemx_instance_shrink());
    shmem_long_p(&word, 1, 0);
    shmem_finalize();
}

LISTED_TEST(a_new_first_pe_keeps_the_trace_of_the_failed_instance)
{
    const char *trace = text_of("shrunk.%d.json", getpid());
    assert_int_equal(run_with(WORDS("--trace", trace), 3, 0, "outlives_the_first_pe")->status, 0);
    const char *first = take_file(trace);
    assert_contains(first, "PE 2", "shmem_barrier_all");
    assert_null(strstr(first, "shmem_long_p"));
    assert_contains(take_file(text_of("%s.2", trace)), "shmem_long_p");
}

LISTED_TEST(one_file_under_two_names_is_refused)
{
    const char *path = text_of("both.%d", getpid());
    struct process *job = run_with(WORDS("--trace", path, "--profile-html", text_of("./%s", path)),
                                   2, 0, "starts_twice");
    unlink(path);
    assert_reported(job, path, "name two files");
}
