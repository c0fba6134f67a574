/* Jobs of several machines that are really one. */
#include "harness.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define APART WORDS("ISOMEM_NODE_SIZE=1")
#define THROUGH_UCX WORDS("ISOMEM_NODE_SIZE=1", "ISOMEM_NETWORK=ucx")

static void need_ucx(void)
{
    if (!WITH_UCX) {
        print_message("built without UCX\n");
        skip();
    }
}

TEST(machines_of_any_size_exchange)
{
    const struct process *job = job_run(7, "exchange", WORDS("ISOMEM_NODE_SIZE=3"));
    assert_clean(job);
    assert_contains(job->out, "PE 5 of 7 shares memory with 3", "PE 6 of 7 shares memory with 1");
    assert_clean(job_run(2, "twice", APART));
}

TEST(sixty_four_machines_pass_the_collectives)
{
    const struct process *job = job_run(64, "exchange", APART);
    assert_clean(job);
    assert_int_equal(count_text(job->out, "shares memory with 1\n"), 64);
}

TEST(progress_needs_no_help) { assert_clean(job_run(2, "no_help", APART)); }
TEST(an_idle_network_does_not_wake) { assert_clean(job_run(2, "idle", APART)); }

TEST(ucx_needs_no_help_and_does_not_wake)
{
    need_ucx();
    assert_clean(job_run(2, "no_help", THROUGH_UCX));
    assert_clean(job_run(2, "idle", THROUGH_UCX));
}

TEST(a_sender_that_outruns_its_target_stays_small)
{
    const struct process *job =
        job_run(2, "outrun", WORDS("ISOMEM_NODE_SIZE=1", "ASAN_OPTIONS=quarantine_size_mb=1"));
    assert_clean(job);
    assert_contains(job->out, "grew ");
    assert_in_range(strtol(job->out + strlen("grew "), NULL, 10), 0, 40);
}

TEST(plugins_load_only_when_needed_and_leave_signals_alone)
{
    const struct process *job = job_run(2, "footprint", NULL);
    assert_clean(job);
    assert_string_equal(job->out, "");
    assert_clean(job = job_run(2, "footprint", WORDS("ISOMEM_NODE_SIZE=1", "ISOMEM_NETWORK=tcp")));
    assert_string_equal(job->out, "");
    need_ucx();
    assert_clean(job = job_run(2, "footprint", THROUGH_UCX));
    assert_contains(job->out, "libucp");
    assert_null(strstr(job->out, "libpmix"));
}

TEST(different_collectives_are_named)
{
    assert_reported(job_run(2, "different_collectives", APART), "PE 0 is in shmem_barrier_all",
                    "PE 1 is in shmem_long_sum_reduce of 8 bytes");
}

TEST(a_missing_transport_is_named)
{
    need_ucx();
    assert_reported(job_run(2, "exchange",
                            WORDS("ISOMEM_NODE_SIZE=1", "ISOMEM_NETWORK=ucx", "UCX_TLS=none_such")),
                    "UCX does not start", "UCX_TLS");
}

static int call(const char *address)
{
    struct sockaddr_in where = {AF_INET,
                                htons((uint16_t)strtol(strrchr(address, ':') + 1, NULL, 10)),
                                {htonl(INADDR_LOOPBACK)},
                                {0}};
    for (int tries = 0; tries < 30000; tries++, usleep(1000)) {
        int connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (!connect(connection, (struct sockaddr *)&where, sizeof where))
            return connection;
        close(connection);
    }
    fail_msg("nothing listens at %s", address);
    return -1;
}

TEST(strangers_do_not_disturb_a_meeting)
{
    const char *const *key = WORDS("ISOMEM_JOB_KEY=right", "ISOMEM_NODE_SIZE=1");
    const char *address = free_address();
    struct process *first = hand_start(0, 2, address, "exchange", key);

    int silent[200];
    for (size_t i = 0; i < sizeof silent / sizeof *silent; i++)
        silent[i] = call(address);
    static const char garbage[] = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
    static const uint32_t oversized[] = {0x69736f02, 0, 0, UINT32_MAX};
    assert_int_equal(send(silent[198], garbage, sizeof garbage, MSG_NOSIGNAL), sizeof garbage);
    assert_int_equal(send(silent[199], oversized, sizeof oversized, MSG_NOSIGNAL),
                     sizeof oversized);
    assert_reported(
        process_finish(hand_start(1, 2, address, "exchange", WORDS("ISOMEM_JOB_KEY=wrong"))),
        "another key");
    assert_reported(process_finish(hand_start(1, 2, address, "exchange", NULL)), "another key");

    assert_clean(process_finish(hand_start(1, 2, address, "exchange", key)));
    assert_clean(process_finish(first));
    for (size_t i = 0; i < sizeof silent / sizeof *silent; i++)
        close(silent[i]);
}

TEST(pes_meet_at_a_host_name)
{
    char address[64];
    snprintf(address, sizeof address, " TCP://LocalHost%s/", strrchr(free_address(), ':'));
    struct process *second = hand_start(1, 2, address, "exchange", APART);
    assert_clean(process_finish(hand_start(0, 2, address, "exchange", APART)));
    assert_clean(process_finish(second));
}

TEST(a_launcher_without_pmix_is_refused)
{
    assert_reported(process_run(WORDS(self_path(), "exchange"), WORDS("PMI_SIZE=4")), "--mpi=pmix");
}

int main(int argc, char **argv)
{
    scenario_dispatch(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(machines_of_any_size_exchange),
        cmocka_unit_test(sixty_four_machines_pass_the_collectives),
        cmocka_unit_test(progress_needs_no_help),
        cmocka_unit_test(an_idle_network_does_not_wake),
        cmocka_unit_test(ucx_needs_no_help_and_does_not_wake),
        cmocka_unit_test(a_sender_that_outruns_its_target_stays_small),
        cmocka_unit_test(plugins_load_only_when_needed_and_leave_signals_alone),
        cmocka_unit_test(different_collectives_are_named),
        cmocka_unit_test(a_missing_transport_is_named),
        cmocka_unit_test(strangers_do_not_disturb_a_meeting),
        cmocka_unit_test(pes_meet_at_a_host_name),
        cmocka_unit_test(a_launcher_without_pmix_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
