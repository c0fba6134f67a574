/* Instances made from a list of handles. */
#include "common.h"

static const shmemx_init_attr_t returning = {.flags = SHMEMX_INIT_RETURN_ERRORS};

/* Gathers a new handle of each PE of the current instance. */
static void gather_handles(shmemx_join_handle_t *all)
{
    shmemx_join_handle_t own;
    CHECK(!shmemx_get_join_handle(&own));
    CHECK(!shmemx_team_allgather(SHMEM_TEAM_WORLD, all, &own, sizeof own, NULL, NULL));
}

static void join_as(int pe, const shmemx_join_handle_t *handles, int npes)
{
    CHECK(!shmemx_instance_join(handles, npes, &returning));
    CHECK(shmem_my_pe() == pe && shmem_n_pes() == npes);
    ring_check();
}

/* The launcher's instance only carries the handles. */
SCENARIO(splits_merges_and_shrinks)
{
    shmemx_join_handle_t halves[4], whole[4], reversed[4];
    init_returning(0);
    int me = shmem_my_pe();
    gather_handles(halves);
    gather_handles(whole);
    shmem_finalize();
    join_as(me % 2, halves + me / 2 * 2, 2);
    shmemx_instance_t half = shmemx_instance_current();
    for (int i = 0; i < 4; i++)
        reversed[i] = whole[3 - i];
    join_as(3 - me, reversed, 4);
    shmemx_instance_t merged = shmemx_instance_current();
    shmemx_instance_use(half);
    ring_check();
    shmem_finalize();
    shmemx_instance_use(merged);
    lose_pes(me == 3);
    CHECK(!shmemx_instance_shrink());
    CHECK(shmem_my_pe() == 2 - me && shmem_n_pes() == 3);
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(processes_are_numbered_by_the_list)
{
    assert_outlived(job_run(4, "splits_merges_and_shrinks", NULL), "went on", 3);
    assert_outlived(job_run(4, "splits_merges_and_shrinks", WORDS("ISOMEM_NODE_SIZE=1")), "went on",
                    3);
}

SCENARIO(gives_bad_lists)
{
    shmemx_join_handle_t list[3] = {0};
    CHECK_EQUAL(shmemx_get_join_handle(NULL), -EINVAL);
    CHECK_EQUAL(shmemx_instance_join(NULL, 1, NULL), -EINVAL);
    CHECK_EQUAL(shmemx_instance_join(list, 0, NULL), -EINVAL);
    CHECK(!shmemx_get_join_handle(&list[0]));
    CHECK_EQUAL(shmemx_instance_join(list, 2, NULL), -EINVAL);
    list[1] = list[0];
    CHECK_EQUAL(shmemx_instance_join(list, 2, NULL), -EINVAL);
    list[1].bytes[100] ^= 1;
    CHECK_EQUAL(shmemx_instance_join(list, 2, NULL), -EINVAL);
    CHECK(!shmemx_get_join_handle(&list[1]));
    CHECK_EQUAL(shmemx_instance_join(list, 2, NULL), -EINVAL);
    /* None of these has used the handle up. */
    CHECK(!shmemx_instance_join(list, 1, NULL));
    ring_check();
    shmem_finalize();
    CHECK_EQUAL(shmemx_instance_join(list, 1, NULL), -EINVAL);
}

LISTED_TEST(bad_lists_are_named)
{
    struct process *alone = process_run(WORDS(self_path(), "gives_bad_lists"), NULL);
    assert_int_equal(alone->status, 0);
    assert_contains(alone->err, "handle is a null pointer", "n_pes is 0", "one handle twice",
                    "are both this process's", "make a new handle for each join");
    assert_int_equal(count_text(alone->err, "handles[1] is not a handle"), 2);
}

SCENARIO(disagrees_on_the_list)
{
    shmemx_join_handle_t first[3], second[3];
    shmem_init();
    int me = shmem_my_pe();
    gather_handles(first);
    gather_handles(second);
    if (me == 1)
        first[2] = second[2];
    CHECK_EQUAL(!shmemx_instance_join(first, 3, NULL), 0);
    /* The third process never comes. */
    gather_handles(first);
    CHECK(me == 2 || shmemx_instance_join(first, 3, &(shmemx_init_attr_t){.timeout = 0.3}));
    ring_check();
    shmem_finalize();
}

LISTED_TEST(a_join_that_fails_leaves_the_old_instance_alone)
{
    struct process *job = job_run(3, "disagrees_on_the_list", NULL);
    assert_int_equal(job->status, 0);
    assert_contains(job->err, "a hash of the list of handles", "did not come in time (PE 2)");
}
