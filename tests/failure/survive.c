/* examples/survive, with seeded trials. SURVIVE_TRIALS asks for more of them. */
#include "../job/jobs.h"

/* Every other trial has a spare. */
static void run_trials(const char *setting)
{
    const char *asked = getenv("SURVIVE_TRIALS");
    long trials = asked ? strtol(asked, NULL, 10) : 6;
    int deaths[4] = {0};
    for (long seed = 1; seed <= trials; seed++) {
        int spares = (int)(seed % 2), left = 3 + spares;
        struct process *job =
            process_run(WORDS(OSHRUN, "-np", "4", "--spares", text_of("%d", spares), SURVIVE,
                              text_of("%ld", seed)),
                        WORDS(setting));
        if (job->status || count_text(job->out, text_of("of %d: [SUCCESS]", left)) != left)
            fail_msg("seed %ld gave status %d:\n%s%s", seed, job->status, job->out, job->err);
        assert_int_equal(count_text(job->err, "\n"), 1 + spares);
        assert_contains(job->err, "oshrun: PE ", "was killed", "the others go on");
        long victim = strtol(strstr(job->err, "oshrun: PE ") + strlen("oshrun: PE "), NULL, 10);
        assert_int_equal(count_text(job->out, text_of("lost PE %ld: ", victim)), 3);
        assert_int_equal(count_text(job->err, text_of("becomes PE %ld", victim)), spares);
        deaths[victim]++;
    }
    assert_true(deaths[0] && deaths[0] < trials);
}

LISTED_TEST(survivors_reach_the_serial_result_on_one_machine) { run_trials("ISOMEM_NODE_SIZE=0"); }

LISTED_TEST(survivors_reach_the_serial_result_over_tcp) { run_trials("ISOMEM_NODE_SIZE=1"); }
