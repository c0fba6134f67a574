/* examples/survive, with seeded trials. SURVIVE_TRIALS asks for more of them. */
#include "../job/jobs.h"

static void run_trials(const char *setting)
{
    const char *asked = getenv("SURVIVE_TRIALS");
    long trials = asked ? strtol(asked, NULL, 10) : 6;
    int deaths[4] = {0};
    double slowest = 0;
    for (long seed = 1; seed <= trials; seed++) {
        struct process *job =
            process_run(WORDS(OSHRUN, "-np", "4", SURVIVE, text_of("%ld", seed)), WORDS(setting));
        if (job->status || count_text(job->out, "of 3: [SUCCESS]") != 3)
            fail_msg("seed %ld gave status %d:\n%s%s", seed, job->status, job->out, job->err);
        assert_int_equal(count_text(job->err, "\n"), 1);
        long victim = strtol(job->err + strlen("oshrun: PE "), NULL, 10);
        assert_contains(job->err, text_of("oshrun: PE %ld was killed", victim), "the others go on");
        const char *loss = text_of("lost PE %ld, ", victim);
        assert_int_equal(count_text(job->out, loss), 3);
        deaths[victim]++;
        for (const char *at = job->out; (at = strstr(at, loss)); at++) {
            double seconds = strtod(at + strlen(loss), NULL);
            slowest = seconds > slowest ? seconds : slowest;
        }
    }
    print_message("PEs 0 to 3 died %d, %d, %d and %d times; all knew within %.3f s\n", deaths[0],
                  deaths[1], deaths[2], deaths[3], slowest);
    assert_true(deaths[0] && deaths[0] < trials);
}

LISTED_TEST(survivors_reach_the_serial_result_on_one_machine) { run_trials("ISOMEM_NODE_SIZE=0"); }

LISTED_TEST(survivors_reach_the_serial_result_over_tcp) { run_trials("ISOMEM_NODE_SIZE=1"); }
