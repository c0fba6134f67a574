/* Makes a workload take its orders from bench/turns. The linker's --wrap puts this in place of
 * workload_measure(), so the examples need not know of it. */
#include "../../examples/workload/workload.h"
#include "../orders.h"

__typeof__(workload_measure) measure_once __asm__("__real_workload_measure");
__typeof__(workload_measure) measure_in_turns __asm__("__wrap_workload_measure");

static struct {
    const struct workload *work;
    const struct round_steps *steps;
    void *state;
    uint64_t rounds; /* in all turns so far */
    double seconds;  /* of a run in the last turn */
} program;

/* No turn repeats the data of an earlier one, whose result would pass the check. */
static void prepare_next(void *state, uint64_t round)
{
    (void)round;
    program.steps->prepare(state, program.rounds++);
}

/* The program's options say what it does, so it has one row, under any name. */
static double take_turn(const char *row, long count)
{
    (void)row;
    struct workload work = *program.work;
    work.repeat *= (int)count;
    struct round_steps steps = {prepare_next, program.steps->run, program.steps->check};
    program.seconds = measure_once(&work, &steps, program.state);
    return program.seconds * 1e9;
}

double measure_in_turns(const struct workload *work, const struct round_steps *steps, void *state)
{
    program.work = work;
    program.steps = steps;
    program.state = state;
    orders_serve(work->pe, work->npes, take_turn);
    return program.seconds;
}
