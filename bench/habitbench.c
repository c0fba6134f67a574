/* Habits of real OpenSHMEM programs that a loop of one operation does not show. For 2 PEs of one
 * machine, whose clocks agree. bench/versus-habits runs it in turns. A row's name may have a
 * suffix, such as _tcp, and a count of 1 stands for the rounds that the table gives it. */
#include "orders.h"
#include "timing.h"

#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIB ((size_t)1 << 20)

static int me;
static long *flag;
static double *sent_at;

static void compute(double microseconds)
{
    for (double end = nanoseconds() + microseconds * 1e3; nanoseconds() < end;) {}
}

/* Each returns the round's time if it measures that itself, and otherwise 0. */

static double uneven_step(long round)
{
    if (round % 2 == me)
        compute(50);
    shmem_barrier_all();
    return 0;
}

/* How late a flag is seen when its sender goes on to compute. */
static double flag_delay(long round)
{
    shmem_barrier_all();
    if (me == 0) {
        shmem_long_wait_until(flag, SHMEM_CMP_EQ, round);
        return nanoseconds() - *sent_at;
    }
    compute(20);
    shmem_double_p(sent_at, nanoseconds(), 0);
    shmem_fence();
    shmem_long_p(flag, round, 0);
    compute(2000);
    return 0;
}

/* PE 1 follows PE 0 through 16 rows, and then tells it. */
static double wavefront(long round)
{
    for (long row = 16 * round - 15; row <= 16 * round; row++) {
        if (me == 1)
            shmem_long_wait_until(flag, SHMEM_CMP_GE, row);
        compute(50);
        if (me == 0)
            shmem_long_p(flag, row, 1);
    }
    if (me == 1)
        shmem_long_p(flag, round, 0);
    else
        shmem_long_wait_until(flag, SHMEM_CMP_GE, round);
    return 0;
}

static double scratch(size_t used, long round)
{
    char *array = shmem_malloc(64 * MIB);
    if (!array)
        shmem_global_exit(1);
    memset(array, (int)round, used);
    shmem_free(array);
    return 0;
}

static double scratch_filled(long round) { return scratch(64 * MIB, round); }
static double scratch_barely_used(long round) { return scratch(MIB, round); }

static const struct row {
    const char *name;
    double (*run)(long round);
    long rounds;
} rows[] = {{"uneven_step", uneven_step, 1000},
            {"flag_delay", flag_delay, 200},
            {"wavefront", wavefront, 200},
            {"scratch_filled", scratch_filled, 30},
            {"scratch_barely_used", scratch_barely_used, 100}};

static double time_row(const struct row *row, long rounds)
{
    *flag = 0;
    shmem_barrier_all();
    double start = nanoseconds(), own = 0;
    for (long round = 1; round <= rounds; round++)
        own += row->run(round);
    double total = own > 0 ? own : nanoseconds() - start;
    shmem_barrier_all();
    return total / (double)rounds;
}

static double take_turn(const char *name, long count)
{
    for (const struct row *row = rows; row < rows + sizeof rows / sizeof *rows; row++)
        if (strncmp(name, row->name, strlen(row->name)) == 0)
            return time_row(row, count * row->rounds);
    return NAN;
}

int main(void)
{
    shmem_init();
    me = shmem_my_pe();
    flag = shmem_malloc(sizeof *flag);
    sent_at = shmem_malloc(sizeof *sent_at);
    orders_serve(me, shmem_n_pes(), take_turn);
    shmem_finalize();
    return 0;
}
