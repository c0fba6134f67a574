/* What a program still holds of an instance from before a change. */
#include "common.h"

SCENARIO(uses_stale_things)
{
    static int word;
    shmem_team_t team, made;
    shmem_ctx_t context;
    shmemx_request_t request, never;
    init_returning(0);
    CHECK(!shmemx_team_create(SHMEM_TEAM_WORLD, (int[]){0, 1}, 2, &team));
    CHECK(!shmem_team_create_ctx(team, 0, &context));
    CHECK(!shmemx_team_recv(team, &word, sizeof word, 0, 0, NULL, &request));
    shmem_barrier_all();
    CHECK(!shmemx_instance_shrink());

    CHECK(shmemx_request_wait(&request, 0) == -ESTALE && !request);
    CHECK_EQUAL(shmemx_team_barrier(team, &never), -ESTALE);
    CHECK_EQUAL(shmemx_request_test(&never), -ESTALE);
    CHECK_EQUAL(shmemx_team_send(team, &word, sizeof word, 0, 0, NULL), -ESTALE);
    CHECK_EQUAL(shmemx_team_create(team, (int[]){0, 1}, 2, &made), -ESTALE);
    CHECK(shmem_team_split_strided(team, 0, 1, 2, NULL, 0, &made) && made == SHMEM_TEAM_INVALID);
    CHECK_EQUAL(shmem_team_n_pes(team), -1);
    CHECK(shmem_ctx_get_team(context, &made) == -ESTALE && made == SHMEM_TEAM_INVALID);
    ring_check();

    /* Calls of the standard fail the present instance, since many have no result. */
    if (shmem_my_pe() == 0)
        shmem_ctx_int_p(context, &word, 1, 0);
    CHECK(shmemx_team_barrier(SHMEM_TEAM_WORLD, NULL) == -ESTALE && !word);
    CHECK(!shmemx_instance_shrink());
    CHECK_EQUAL(shmem_team_sync(team), -ESTALE);
    CHECK(!shmemx_instance_abort());
    shmem_ctx_destroy(context);
    shmem_team_destroy(team);
    SAY("done\n");
}

LISTED_TEST(stale_teams_contexts_and_requests_give_errors)
{
    struct process *job = job_run(2, "uses_stale_things", NULL);
    assert_outlived(job, "done", 2);
    assert_contains(job->err, "shmemx_request_wait: the request is of an instance that is gone",
                    "shmemx_team_send: the team is", "PE 0: shmem_ctx_int_p: the context is");
}

SCENARIO(uses_a_stale_pointer)
{
    init_returning(0);
    int *old = shmem_malloc(sizeof *old);
    CHECK(!shmemx_instance_shrink());
    if (shmem_malloc(sizeof *old) == old)
        exit(STATUS_SKIPPED);
    shmem_int_p(old, 1, 0);
}

LISTED_TEST(a_pointer_into_an_old_heap_is_named)
{
    struct process *job = job_run(1, "uses_a_stale_pointer", NULL);
    SKIP_IF(strstr(SANITIZE, "thread") && job->status == STATUS_SKIPPED,
            "ThreadSanitizer has no room for a heap elsewhere");
    assert_reported(job, "shmem_int_p", "the heap of an earlier instance");
}
