/* Saved objects outlive a PE, and say so when they have not. */
#include "common.h"

#include <time.h>

enum { WORDS_SAVED = 40000 };

static long version, *words;

static int save(long as)
{
    version = as;
    for (long i = 0; i < WORDS_SAVED; i++)
        words[i] = i * 1000003 + as * 101 + shmem_my_pe();
    return shmemx_checkpoint_save("test",
                                  (shmemx_object_t[]){{&version, sizeof version},
                                                      {NULL, 0},
                                                      {words, WORDS_SAVED * sizeof *words}},
                                  3);
}

static int restore(int pe, int *npes)
{
    version = -1;
    int status = shmemx_checkpoint_restore(
        "test",
        (shmemx_object_t[]){
            {&version, sizeof version}, {NULL, 0}, {words, WORDS_SAVED * sizeof *words}},
        3, pe, npes);
    for (long i = 0; !status && pe != SHMEMX_NO_PE && i < WORDS_SAVED; i++)
        CHECK_EQUAL(words[i], i * 1000003 + version * 101 + pe);
    return status;
}

static void allocate(void) { CHECK((words = shmem_malloc(WORDS_SAVED * sizeof *words))); }

static void shrink(void)
{
    CHECK(!shmemx_instance_shrink());
    allocate();
}

static void check_all(int saved, long expected)
{
    for (int round = 0, npes = 0; round < saved; round++)
        CHECK(!restore((shmem_my_pe() + round) % saved, &npes) && npes == saved &&
              version == expected);
}

/* No save comes between the losses, so each restore must make the second copies again. */
SCENARIO(loses_one_after_another_with_one_save)
{
    init_returning(0);
    allocate();
    int npes = shmem_n_pes();
    CHECK_EQUAL(restore(0, NULL), -ENOENT);
    CHECK(!save(1) && !save(2) && !save(3));
    while (shmem_n_pes() > 1) {
        lose_pes(shmem_my_pe() == 1);
        shrink();
        check_all(npes, 3);
    }
    CHECK(!restore(SHMEMX_NO_PE, NULL) && version == -1);
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(a_checkpoint_outlives_one_pe_after_another)
{
    for (int size = 0; size < 3; size++) {
        struct process *job = job_run(5, "loses_one_after_another_with_one_save",
                                      WORDS(text_of("ISOMEM_NODE_SIZE=%d", size)));
        assert_outlived(job, "went on", 1);
        assert_null(strstr(job->err, "isomem:"));
    }
}

SCENARIO(loses_neighbours)
{
    init_returning(0);
    allocate();
    CHECK(!save(1));
    lose_pes(shmem_my_pe() < 3);
    shrink();
    if (setting_is("ISOMEM_NODE_SIZE", "3"))
        check_all(5, 1);
    else
        CHECK(restore(3, NULL) == -ENODATA && version == -1);
    CHECK(!save(2));
    check_all(2, 2);
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(a_checkpoint_outlives_a_whole_machine)
{
    assert_outlived(job_run(5, "loses_neighbours", WORDS("ISOMEM_NODE_SIZE=3")), "went on", 2);
}

LISTED_TEST(the_loss_of_both_copies_is_named)
{
    struct process *job = job_run(5, "loses_neighbours", NULL);
    assert_outlived(job, "went on", 2);
    assert_contains(job->err,
                    "shmemx_checkpoint_restore: both copies of what PE 0 saved as 'test' are gone");
}

SCENARIO(dies_in_a_save)
{
    init_returning(0);
    allocate();
    long saved = 0;
    /* This one may fail too, but only after the victim has returned from it. */
    save(saved);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    if (shmem_my_pe() == number_in("SEED") % 3)
        CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer) &&
              !timer_settime(timer, 0,
                             &(struct itimerspec){.it_value.tv_nsec = number_in("SEED") * 377000L},
                             NULL));
    while (!save(saved + 1))
        saved++;
    shrink();
    CHECK(!restore(0, NULL) && (version == saved || version == saved + 1));
    long least = version;
    CHECK(!shmemx_team_allreduce(SHMEM_TEAM_WORLD, &least, &least, 1, SHMEMX_TYPE_INT64,
                                 SHMEMX_OP_MIN, NULL));
    check_all(3, least);
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(a_death_in_a_save_leaves_one_whole_checkpoint)
{
    for (int seed = 1; seed <= 12; seed++)
        assert_outlived(
            job_run(3, "dies_in_a_save",
                    WORDS(text_of("SEED=%d", seed), text_of("ISOMEM_NODE_SIZE=%d", seed % 2))),
            "went on", 2);
}

SCENARIO(misuses_checkpoints)
{
    shmem_init();
    allocate();
    int npes = 0, me = shmem_my_pe();
    CHECK(!save(1));
    CHECK(!shmemx_checkpoint_save("other", &(shmemx_object_t){&me, sizeof me}, 1));
    CHECK(restore(me + 1, &npes) == -ERANGE && npes == 2);
    CHECK_EQUAL(shmemx_checkpoint_restore("test", &(shmemx_object_t){words, 8}, 1, me, NULL),
                -EINVAL);
    check_all(2, 1);
    CHECK(!shmemx_checkpoint_restore("other", &(shmemx_object_t){&npes, sizeof npes}, 1, 1 - me,
                                     NULL));
    CHECK_EQUAL(npes, 1 - me);
    shmem_barrier_all();
    shmemx_checkpoint_save("test", &(shmemx_object_t){words, 8 + 8 * (size_t)me}, 1);
}

LISTED_TEST(mistakes_with_checkpoints_are_named)
{
    struct process *job = job_run(2, "misuses_checkpoints", NULL);
    assert_int_equal(job->status, 1);
    assert_contains(job->err, "PE 1 asks for what PE 2 saved, but only PEs 0 to 1",
                    "have 8 bytes in all, and those saved as 'test' have 320008",
                    "shmemx_checkpoint_save of 8 bytes", "shmemx_checkpoint_save of 16 bytes");
}
