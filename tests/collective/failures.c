/* Mismatches, bad arguments and lost PEs, in collectives and messages on any memory. */
#include "calls.h"

#include <errno.h>
#include <signal.h>

static void start_returning(double wait_timeout)
{
    CHECK(!shmemx_init_attr(
        &(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS, .wait_timeout = wait_timeout}));
}

static int call_and_wait(int kind, size_t bytes, int root, bool blocks)
{
    shmemx_request_t request = NULL;
    int status = call_one(kind, WORLD, bytes, root, blocks ? NULL : &request);
    status = blocks ? status : shmemx_request_wait(&request, 0);
    CHECK(!request);
    return status;
}

static void expect_text(const char *wanted)
{
    if (!strstr(shmemx_instance_error_text(), wanted))
        fprintf(stderr, "'%s' lacks '%s'\n", shmemx_instance_error_text(), wanted);
    CHECK(strstr(shmemx_instance_error_text(), wanted));
}

/* One PE differs in the call, the size or the root, and so would choose another algorithm. */
SCENARIO(mismatches)
{
    start_returning(0);
    for (int trial = 0; trial < 3 * COLLECTIVES; trial++) {
        int kind = trial % COLLECTIVES, difference = trial / COLLECTIVES;
        if (difference == 2 && kind != 1 && kind != 2 && kind != 4 && kind != 6)
            continue;
        bool is_odd = shmem_my_pe() == trial % shmem_n_pes();
        int other = difference && kind ? kind : (kind + 4) % COLLECTIVES;
        size_t bytes = (trial % 2) ^ (is_odd && difference == 1) ? PART_MOST : 8;
        CHECK_EQUAL(call_and_wait(is_odd ? other : kind, bytes, is_odd && difference == 2,
                                  (trial + shmem_my_pe()) % 3),
                    -EPROTO);
        expect_text(text_of("is in shmemx_team_%s", call_names[kind]));
        expect_text(text_of("is in shmemx_team_%s", call_names[other]));
        CHECK(!shmemx_instance_shrink());
    }
    shmem_finalize();
}

LISTED_TEST(a_mismatch_fails_the_call_on_every_pe)
{
    assert_clean_both_ways(5, "mismatches");
    assert_clean(job_run(2, "mismatches", NULL));
    assert_clean(job_run(7, "mismatches", NULL));
    assert_clean(job_run(5, "mismatches", WORDS("ISOMEM_NODE_SIZE=1")));
}

/* PE 1 makes no call, and drops the instance when the others have had time to begin. */
SCENARIO(dropped_in_each_call)
{
    start_returning(0);
    for (int trial = 0; trial < 2 * CALLS; trial++) {
        if (shmem_my_pe() == 1) {
            usleep(3000);
        } else {
            CHECK_EQUAL(call_and_wait(trial / 2, trial % 3 ? PART_MOST : 8, 1, trial % 2),
                        -ECONNABORTED);
            CHECK_EQUAL(call_and_wait(trial / 2, 8, 1, trial % 2), -ECONNABORTED);
        }
        CHECK(!shmemx_instance_shrink());
    }
    shmem_finalize();
}

LISTED_TEST(each_call_returns_a_failure_and_then_fails_at_once)
{
    assert_clean_both_ways(3, "dropped_in_each_call");
}

SCENARIO(lost_under_requests)
{
    start_returning(0);
    shmem_team_t teams[CALLS] = {0};
    shmemx_request_t requests[CALLS];
    for (int kind = 0; kind < CALLS && shmem_my_pe() != 1; kind++)
        CHECK(!call_one(kind, teams[kind] = team_of_all(), PART_MOST, 1, &requests[kind]));
    shmem_barrier_all();
    if (shmem_my_pe() == 1)
        raise(SIGKILL);
    /* The last two are left for the instance to free. */
    for (int kind = CALLS - 1; kind >= 2; kind--) {
        CHECK_EQUAL(shmemx_request_wait(&requests[kind], 0), -ESRCH);
        shmem_team_destroy(teams[kind]);
    }
    CHECK(!shmemx_instance_shrink());
    CHECK(!call_one(7, WORLD, PART_MOST, 0, NULL));
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(a_lost_pe_fails_all_requests)
{
    for (int networked = 0; networked < 2; networked++) {
        struct process *job =
            job_run(3, "lost_under_requests",
                    WORDS(networked ? "ISOMEM_NODE_SIZE=1" : "ISOMEM_NODE_SIZE=3"));
        assert_int_equal(count_text(job->out, "went on"), 2);
        assert_int_equal(job->status, 0);
    }
}

SCENARIO(deadline_passes)
{
    start_returning(0.5);
    shmem_team_t team = team_of_all();
    if (shmem_my_pe() == 0)
        CHECK_EQUAL(call_one(7, team, 8, 0, NULL), -ETIME);
    while (!shmemx_instance_status())
        usleep(1000);
    expect_text("PE 1");
    expect_text("shmemx_team_allreduce");
    shmem_finalize();
}

LISTED_TEST(a_passed_deadline_names_the_absent_pe) { assert_clean_both_ways(2, "deadline_passes"); }

static char buffer[64];

static int make_mistake(int mistake)
{
    size_t me = (size_t)shmem_my_pe();
    const shmemx_part_t fours[] = {{0, 4}, {4, 4}}, crossing[] = {{0, 4}, {2, 4}};
    const shmemx_part_t differing[] = {{0, 4}, {4, 5 - me}}, huge[] = {{0, 4}, {SIZE_MAX, 4}};
    switch (mistake) {
    case 0: return shmemx_team_broadcast(WORLD, buffer, buffer, 4, 2, NULL);
    case 1: return shmemx_team_allgather(WORLD, NULL, buffer, 4, NULL, NULL);
    case 2:
        return shmemx_team_allreduce(WORLD, buffer + 2, buffer, 4, SHMEMX_TYPE_INT8, SHMEMX_OP_SUM,
                                     NULL);
    case 3:
        return shmemx_team_allreduce(WORLD, buffer, buffer, 4, SHMEMX_TYPE_INT8, SHMEMX_OP_AVG,
                                     NULL);
    case 4: return shmemx_team_allgather(WORLD, buffer, buffer + 32, 0, crossing, NULL);
    case 5: return shmemx_team_allgather(WORLD, buffer, buffer + 32, 0, huge, NULL);
    case 6: return shmemx_team_alltoall(WORLD, buffer, buffer + 32, 0, fours, NULL, NULL);
    case 7: return shmemx_team_allgather(WORLD, buffer, buffer + 32, 0, differing, NULL);
    case 8: return shmemx_team_alltoall(WORLD, buffer, buffer + 32, 0, fours, differing, NULL);
    case 9: return shmemx_team_send(WORLD, buffer, 4, SHMEMX_ANY_PE, 0, NULL);
    case 10: return shmemx_team_recv(WORLD, buffer, 4, 0, -3, NULL, NULL);
    default:
        return me ? shmemx_team_recv(WORLD, buffer, 4, 0, 7, NULL, NULL)
                  : shmemx_team_send(WORLD, buffer, 5, 1, 7, NULL);
    }
}

static const struct {
    int code;
    const char *text;
} mistakes[] = {{EINVAL, "the root, PE 2, is out of range"},
                {EINVAL, "dest is a null pointer"},
                {EINVAL, "overlap, which would spoil"},
                {EINVAL, "no operator 7 (avg) for type 0 (int8)"},
                {EINVAL, "the parts of dest for PE 0 and PE 1 overlap"},
                {EINVAL, "overflows"},
                {EINVAL, "give both or none"},
                {EPROTO, "parts whose counts"},
                {EPROTO, "PE 0 sends 5 bytes to PE 1, which expects 4"},
                {EINVAL, "PE -1 is out of range"},
                {EINVAL, "the tag is -3"},
                {EMSGSIZE, "PE 0 sent 5 bytes with tag 7, and dest holds only 4"}};

SCENARIO(makes_mistakes)
{
    start_returning(0);
    for (int i = 0; i < (int)(sizeof mistakes / sizeof *mistakes); i++) {
        /* Only PE 1 can see some of them. */
        int status = make_mistake(i);
        CHECK_EQUAL(status || shmem_my_pe() ? status : shmem_team_sync(WORLD), -mistakes[i].code);
        expect_text(mistakes[i].text);
        CHECK(!shmemx_instance_shrink());
    }
    shmem_finalize();
}

LISTED_TEST(bad_arguments_are_named) { assert_clean_both_ways(2, "makes_mistakes"); }

SCENARIO(differs_without_asking)
{
    shmem_init();
    call_one(shmem_my_pe() ? 6 : 4, WORLD, 24, 1, NULL);
    SAY("returned\n");
}

LISTED_TEST(a_mismatch_ends_a_job_that_did_not_ask_for_errors)
{
    struct process *job = job_run(2, "differs_without_asking", WORDS("ISOMEM_NODE_SIZE=1"));
    assert_reported(job, "PE 0 is in shmemx_team_scatter of 24 bytes from root 1",
                    "PE 1 is in shmemx_team_reduce of 24 bytes (uint8, sum) to root 1");
    assert_string_equal(job->out, "");
}

SCENARIO(bad_lists)
{
    shmem_init();
    shmem_team_t team = WORLD;
    if (shmem_my_pe() == 0) {
        CHECK_EQUAL(shmemx_team_create(WORLD, (int[]){0, 2}, 2, &team), -EINVAL);
        CHECK_EQUAL(shmemx_team_create(WORLD, (int[]){0, 0}, 2, &team), -EINVAL);
        CHECK_EQUAL(shmemx_team_create(WORLD, (int[]){1}, 1, &team), -EINVAL);
        CHECK_EQUAL(shmemx_team_create(WORLD, NULL, 0, &team), -EINVAL);
        CHECK(team == SHMEM_TEAM_INVALID);
    }
    CHECK(!call_one(7, team_of_all(), 8, 0, NULL));
    shmem_finalize();
}

LISTED_TEST(a_bad_list_of_pes_is_refused)
{
    struct process *job = job_run(2, "bad_lists", NULL);
    assert_int_equal(job->status, 0);
    assert_contains(job->err, "pes[1] is 2", "lists PE 0 again", "PE 0, is not listed",
                    "n_pes is 0");
}

/* The broadcast is refused for its root, and the other calls because that has failed the instance.
 */
SCENARIO(requests_that_cannot_start)
{
    start_returning(0);
    for (int trial = 0; trial < 2 * CALLS; trial++) {
        shmemx_request_t tested, waited, kept;
        int kind = trial % CALLS;
        CHECK_EQUAL(shmemx_team_broadcast(WORLD, NULL, NULL, 0, 9, &tested), -EINVAL);
        CHECK_EQUAL(shmemx_request_test(&tested), -EINVAL);
        CHECK_EQUAL(call_one(kind, WORLD, 8, 0, &tested), -EINVAL);
        CHECK_EQUAL(call_one(kind, WORLD, 8, 0, &waited), -EINVAL);
        CHECK_EQUAL(call_one(kind, WORLD, 8, 0, &kept), -EINVAL);
        CHECK_EQUAL(shmemx_request_test(&tested), -EINVAL);
        CHECK_EQUAL(shmemx_request_wait(&waited, trial < CALLS ? 0 : 1), -EINVAL);
        CHECK(!tested && !waited);
        CHECK(!shmemx_instance_shrink());
        CHECK_EQUAL(shmemx_request_wait(&kept, 0), -EINVAL);
    }
    shmem_finalize();
}

LISTED_TEST(a_request_that_could_not_start_gives_that_error)
{
    assert_clean(job_run(1, "requests_that_cannot_start", NULL));
    assert_clean(job_run(1, "requests_that_cannot_start", WORDS("ISOMEM_CHECK=on")));
}
