/* oshrun's spares take the places of lost PEs. */
#include "common.h"

#include <sys/resource.h>
#include <time.h>

static struct process *run_with_spares(int npes, int spares, const char *scenario,
                                       const char *const *environment)
{
    return process_run(WORDS(OSHRUN, "-np", text_of("%d", npes), "--spares", text_of("%d", spares),
                             self_path(), scenario),
                       environment);
}

enum { VALUES = 600, STEPS_PER_SAVE = 4, STEPS_PER_LOSS = 12 };

static struct {
    long step;
    double values[VALUES];
} data;

static const shmemx_object_t object = {&data, sizeof data};

static int compute_step(void)
{
    static double sums[VALUES];
    int status = shmem_double_sum_reduce(SHMEM_TEAM_WORLD, sums, data.values, VALUES);
    for (int i = 0; i < VALUES; i++)
        data.values[i] =
            data.values[i] * 0.9 + sums[(i + shmem_my_pe()) % VALUES] / 77 + 0.1 / (i + 1);
    return status ?: ++data.step % STEPS_PER_SAVE ? 0 : shmemx_checkpoint_save("state", &object, 1);
}

static void raise_after(int signal, long nanoseconds)
{
    timer_t timer;
    CHECK(!timer_create(CLOCK_MONOTONIC,
                        &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal},
                        &timer));
    CHECK(!timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = nanoseconds}, NULL));
}

/* The signal comes anywhere in the next steps, and at the latest before the next loss is due. */
static void die_soon(void)
{
    raise_after(SIGKILL, 1 + lrand48() % 400000);
    for (int i = 0; i < STEPS_PER_LOSS / 2; i++)
        compute_step();
    pause();
}

/* `losses` is how many there have been, which a spare learns from the others. */
static int compute(long *losses, long most, long steps)
{
    int status = shmemx_team_allreduce(SHMEM_TEAM_WORLD, losses, losses, 1, SHMEMX_TYPE_INT64,
                                       SHMEMX_OP_MAX, NULL)
                     ?: shmemx_checkpoint_restore("state", &object, 1, shmem_my_pe(), NULL);
    if (status == -ENOENT) {
        for (int i = 0; i < VALUES; i++)
            data.values[i] = 1.0 / (shmem_my_pe() + i + 1);
        status = shmemx_checkpoint_save("state", &object, 1);
    }
    srand48(*losses);
    bool dies = *losses < most && lrand48() % shmem_n_pes() == shmem_my_pe();
    while (!status && data.step < steps) {
        if (dies && data.step > *losses * STEPS_PER_LOSS)
            die_soon();
        status = compute_step();
    }
    return status;
}

SCENARIO(loses_pes_again_and_again)
{
    init_returning(0);
    long losses = 0, steps = (number_in("LENGTH") + 1L) * STEPS_PER_LOSS;
    for (int status; (status = compute(&losses, number_in("LOSSES"), steps)); losses++) {
        CHECK_EQUAL(status, -ESRCH);
        CHECK(!shmemx_instance_replace());
    }
    CHECK_EQUAL(losses, number_in("LOSSES"));
    static double all[8][VALUES];
    CHECK(shmem_n_pes() == 8 && !shmemx_team_allgather(SHMEM_TEAM_WORLD, all, data.values,
                                                       sizeof data.values, NULL, NULL));
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof all; i++)
        hash = hash * 1099511628211 + ((const unsigned char *)all)[i];
    if (!shmem_my_pe())
        SAY("bits %lx\n", hash);
    shmem_finalize();
}

/* SPARES_LOSSES asks for another number of losses. */
static void lose_many(const char *placement)
{
    int losses = getenv("SPARES_LOSSES") ? number_in("SPARES_LOSSES") : 10;
    const char *length = text_of("LENGTH=%d", losses);
    struct process *calm =
        run_with_spares(8, 0, "loses_pes_again_and_again", WORDS(length, "LOSSES=0", placement));
    assert_clean(calm);
    assert_contains(calm->out, "bits");
    struct process *job = run_with_spares(8, losses, "loses_pes_again_and_again",
                                          WORDS(length, text_of("LOSSES=%d", losses), placement));
    assert_outlived(job, calm->out, 1);
    assert_int_equal(count_text(job->err, "was killed"), losses);
}

LISTED_TEST(many_losses_leave_the_same_bits) { lose_many("ISOMEM_NODE_SIZE=0"); }
LISTED_TEST(many_losses_leave_the_same_bits_across_machines) { lose_many("ISOMEM_NODE_SIZE=4"); }

SCENARIO(loses_three)
{
    init_returning(0);
    int first = number_in("ISOMEM_PE");
    if (first < 6) {
        lose_pes(first % 2 == 0);
        CHECK(
            !(setting_is("CALL", "shrink") ? shmemx_instance_shrink() : shmemx_instance_replace()));
    }
    ring_check();
    SAY("%s %d of %d\n", first < 6 ? text_of("%d is", first) : "a spare is", shmem_my_pe(),
        shmem_n_pes());
    shmem_finalize();
}

LISTED_TEST(several_pes_are_replaced_at_once)
{
    struct process *job = run_with_spares(6, 5, "loses_three", NULL);
    assert_outlived(job, "of 6", 6);
    assert_contains(job->out, "1 is 1", "3 is 3", "5 is 5", "spare is 0", "spare is 2",
                    "spare is 4");
}

LISTED_TEST(the_job_shrinks_where_the_spares_run_out)
{
    struct process *job = run_with_spares(6, 1, "loses_three", NULL);
    assert_outlived(job, "of 4", 4);
    assert_contains(job->out, "spare is 0", "1 is 1", "3 is 2", "5 is 3");
    assert_contains(job->err, "oshrun: spare 1 of 1 becomes PE 0");
}

LISTED_TEST(a_shrink_takes_no_spare)
{
    assert_outlived(run_with_spares(6, 3, "loses_three", WORDS("CALL=shrink")), "of 3", 3);
}

LISTED_TEST(spares_that_are_not_needed_end_in_silence)
{
    assert_clean(run_with_spares(2, 2, "ring", NULL));
}

/* No start can share memory through files this small. */
static void limit_files(void)
{
    CHECK(signal(SIGXFSZ, SIG_IGN) != SIG_ERR &&
          !setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, 4096}));
}

/* Process 3 is the first spare. With the timeout, any wait for it would outlast the test. */
SCENARIO(has_an_unfit_process)
{
    int first = number_in("ISOMEM_PE");
    if (first == 3 && setting_is("FAULT", "dies")) {
        raise_after(SIGSTOP, 100000000);
        raise_after(SIGKILL, 400000000);
    }
    if (first == 3 && setting_is("FAULT", "lacks"))
        limit_files();
    shmemx_init_attr_t attr = {.flags = SHMEMX_INIT_RETURN_ERRORS, .timeout = 200};
    attr.heap_size = first == 3 && setting_is("FAULT", "differs") ? 1 << 20 : 1 << 24;
    if (shmemx_init_attr(&attr))
        exit(EXIT_FAILURE);
    if (first < 3) {
        usleep(setting_is("FAULT", "dies") ? 200000 : 0);
        lose_pes(first == 1);
        if (first == 2 && setting_is("FAULT", "survivor"))
            limit_files();
        if (shmemx_instance_replace())
            return;
    }
    ring_check();
    SAY("one of %d\n", shmem_n_pes());
    shmem_finalize();
}

LISTED_TEST(a_process_that_cannot_start_is_left_out)
{
    for (const char *const *fault = WORDS("dies", "lacks", "differs", "survivor"); *fault; fault++)
        assert_outlived(
            run_with_spares(3, 2, "has_an_unfit_process", WORDS(text_of("FAULT=%s", *fault))),
            "one of 3", 3);
}

static void do_nothing(int signal) { (void)signal; }

/* A spare that is still waiting has no handler yet. */
SCENARIO(signals_the_launcher)
{
    sigset_t only;
    init_returning(0);
    CHECK(signal(SIGUSR1, do_nothing) != SIG_ERR);
    if (number_in("ISOMEM_PE") < 2) {
        sigemptyset(&only);
        sigaddset(&only, SIGUSR1);
        sigprocmask(SIG_BLOCK, &only, NULL);
        shmem_barrier_all();
        CHECK(shmem_my_pe() || !kill(getppid(), SIGUSR1));
        CHECK_EQUAL(sigwaitinfo(&only, NULL), SIGUSR1);
        lose_pes(shmem_my_pe());
        CHECK(!shmemx_instance_replace());
    }
    SAY("one of %d\n", shmem_n_pes());
    shmem_finalize();
}

LISTED_TEST(a_signal_for_the_pes_spares_a_waiting_spare)
{
    assert_outlived(run_with_spares(2, 1, "signals_the_launcher", NULL), "one of 2", 2);
}

/* The PE ends once the spare's script has started a process. */
LISTED_TEST(what_the_script_of_an_unneeded_spare_has_started_ends_too)
{
    int ends[2];
    assert_false(pipe(ends));
    const char *script = text_of("if [ $ISOMEM_PE = 0 ]; then head -n 1 /dev/fd/%d; "
                                 "else sleep 20 & echo $! >/dev/fd/%d; wait; fi",
                                 ends[0], ends[1]);
    struct process *job =
        process_run(WORDS(OSHRUN, "-np", "1", "--spares", "1", "sh", "-c", script), NULL);
    close(ends[0]);
    close(ends[1]);
    pid_t pid = (pid_t)strtol(job->out, NULL, 10);
    assert_true(pid > 0);
    assert_int_equal(kill(pid, 0), -1);
}

LISTED_TEST(a_bad_number_of_spares_is_refused)
{
    assert_contains(run_with_spares(2, -1, "ring", NULL)->err, "spares is '-1'", "0 to 10000");
}
