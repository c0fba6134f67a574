/* Machines that lose each other. PEs are dealt out to the hosts in turn. */
#include "../network/namespaces.h"
#include "common.h"

/* It goes on until it has shrunk once, and says what came of that. */
SCENARIO(outlasts_a_fault)
{
    static char from[1 << 16], to[sizeof from];
    init_returning(number_in("ISOMEM_LINK_TIMEOUT") + 1);
    int me = shmem_my_pe();
    size_t part = sizeof from / (size_t)shmem_n_pes();
    CHECK(!shmemx_team_alltoall(SHMEM_TEAM_WORLD, to, from, part, NULL, NULL, NULL));
    SAY("up\n");
    while (!shmemx_team_alltoall(SHMEM_TEAM_WORLD, to, from, part, NULL, NULL, NULL))
        usleep(5000);
    CHECK_EQUAL(shmemx_instance_status(), -ESRCH);
    int status = shmemx_instance_shrink();
    if (status) {
        SAY("PE %d is out: %s\n", me,
            status == -ENOLINK ? "minority"
            : status == -ETIME ? "late"
                               : "?");
        return;
    }
    ring_check();
    SAY("PE %d is %d of %d\n", me, shmem_my_pe(), shmem_n_pes());
    shmem_finalize();
}

static struct process *pes[6];

static void start_job(int hosts, int npes, const char *scenario, int link_timeout)
{
    hosts_make_switched(hosts);
    for (int pe = 0; pe < npes; pe++)
        pes[pe] = hosts_start_dealt(pe, npes, scenario,
                                    WORDS(text_of("ISOMEM_LINK_TIMEOUT=%d", link_timeout)));
    for (int pe = 0; pe < npes; pe++)
        process_await_output(pes[pe], "up");
}

/* A NULL stands for a PE that was killed. */
static void assert_results(int npes, const char *const *results)
{
    bool is_right = true;
    for (int pe = 0; pe < npes; pe++) {
        const struct process *process = process_finish(pes[pe]);
        is_right &= !results[pe] || (!process->status && strstr(process->out, results[pe]));
    }
    for (int pe = 0; pe < npes && !is_right; pe++)
        print_message("PE %d gave status %d:\n%s%s", pe, pes[pe]->status, pes[pe]->out,
                      pes[pe]->err);
    assert_true(is_right);
}

LISTED_TEST(only_one_half_goes_on)
{
    start_job(2, 4, "outlasts_a_fault", 2);
    host_do(0, "ip link set cable down");
    assert_results(4, WORDS("0 of 2", "minority", "1 of 2", "minority"));
    assert_contains(pes[1]->err, "2 of the 4 PEs that are not known to have ended");
}

LISTED_TEST(a_majority_goes_on_without_pe_0)
{
    start_job(3, 3, "outlasts_a_fault", 2);
    host_do(0, "ip link set cable down");
    assert_results(3, WORDS("minority", "0 of 2", "1 of 2"));
}

LISTED_TEST(one_of_two_goes_on_if_the_other_was_killed)
{
    start_job(2, 2, "outlasts_a_fault", 2);
    kill(pes[0]->pid, SIGKILL);
    assert_results(2, WORDS(NULL, "0 of 1"));
}

LISTED_TEST(resets_that_pass_cost_no_pe)
{
    start_job(2, 4, "outlasts_a_fault", 8);
    host_filter(1, "meta l4proto tcp reject with tcp reset");
    usleep(1200000);
    host_filter(1, "");
    assert_results(4, WORDS("0 of 4", "1 of 4", "2 of 4", "3 of 4"));
}

LISTED_TEST(one_of_two_machines_that_lose_each_other_is_left_out)
{
    start_job(3, 6, "outlasts_a_fault", 2);
    host_filter(1, "ip saddr 192.0.2.3 drop");
    assert_results(6, WORDS("0 of 4", "1 of 4", "late", "2 of 4", "3 of 4", "late"));
}

SCENARIO(ends_at_a_fault)
{
    static long word;
    shmem_init();
    SAY("up\n");
    for (;; usleep(1000))
        shmem_long_atomic_fetch_inc(&word, (shmem_my_pe() + 1) % shmem_n_pes());
}

/* Both still reach the hub, and without the library's own check TCP would try for many minutes. */
LISTED_TEST(a_black_hole_between_two_machines_ends_a_plain_job)
{
    start_job(3, 3, "ends_at_a_fault", 2);
    usleep(100000);
    host_filter(1, "ip saddr 192.0.2.3 drop");
    for (int pe = 0; pe < 3; pe++)
        assert_reported(process_finish(pes[pe]), "is lost", "ISOMEM_LINK_TIMEOUT");
}

/* A signal says that the cable is cut. */
SCENARIO(leaves_without_a_network)
{
    sigset_t cut;
    sigemptyset(&cut);
    sigaddset(&cut, SIGUSR1);
    sigprocmask(SIG_BLOCK, &cut, NULL);
    CHECK(!shmemx_init_attr(
        &(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS | SHMEMX_INIT_MAY_LEAVE}));
    SAY("up\n");
    sigwait(&cut, &(int){0});
    shmemx_team_send(SHMEM_TEAM_WORLD, NULL, 0, !shmem_my_pe(), 0, NULL);
    CHECK_EQUAL(shmemx_instance_leave(shmemx_instance_current(), 0, 0), -ESRCH);
    CHECK_EQUAL(shmemx_instance_lost_pes(NULL, 0), 1);
    shmem_finalize();
    SAY("failed to leave\n");
}

LISTED_TEST(a_pe_that_is_cut_off_cannot_leave)
{
    start_job(2, 2, "leaves_without_a_network", 2);
    hosts_filter("iifname cable drop");
    for (int pe = 0; pe < 2; pe++)
        assert_false(kill(pes[pe]->pid, SIGUSR1));
    assert_results(2, WORDS("failed to leave", "failed to leave"));
}

SCENARIO(joins_by_files)
{
    shmemx_join_handle_t handles[2];
    int me = number_in("ISOMEM_PE");
    CHECK(!shmemx_get_join_handle(&handles[me]));
    const char *folder = getenv("FOLDER");
    FILE *file = fopen(text_of("%s/new%d", folder, me), "w");
    CHECK(file && fwrite(&handles[me], sizeof *handles, 1, file) && !fclose(file));
    CHECK(!rename(text_of("%s/new%d", folder, me), text_of("%s/%d", folder, me)));
    SAY("up\n");
    while (!(file = fopen(text_of("%s/%d", folder, !me), "r")))
        usleep(1000);
    CHECK(fread(&handles[!me], sizeof *handles, 1, file) && !fclose(file));
    CHECK(!unlink(text_of("%s/%d", folder, !me)));
    CHECK(!shmemx_instance_join(handles, 2,
                                &(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS}));
    ring_check();
    CHECK(!shmemx_instance_shrink());
    ring_check();
    SAY("PE %d of %d\n", shmem_my_pe(), shmem_n_pes());
    shmem_finalize();
}

LISTED_TEST(handles_serve_processes_on_two_machines)
{
    char folder[] = "/tmp/isomem-handles-XXXXXX";
    hosts_make_switched(2);
    assert_non_null(mkdtemp(folder));
    for (int pe = 0; pe < 2; pe++)
        pes[pe] = hosts_start_dealt(pe, 2, "joins_by_files", WORDS(text_of("FOLDER=%s", folder)));
    assert_results(2, WORDS("PE 0 of 2", "PE 1 of 2"));
    assert_int_equal(rmdir(folder), 0);
}
