/* A job that outlives a lost PE.
 *
 *     oshrun -np 4 survive [SEED]
 *
 * The PEs iterate a stencil on a ring of cells, and keep checkpoints in the next PE's memory. The
 * seed picks one PE, and a moment at which it is killed. The others start a new instance, go on
 * from the last checkpoint, and compare their result with a serial run. A second loss is not
 * handled. */
#include <shmemx.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { CELLS = 4096, STEPS = 500, STEPS_PER_CHECKPOINT = 20 };

/* Each PE fills in only its own cells and those of the PE before it; the rest are zero. A
 * checkpoint never overwrites the one before it, since a PE may die while writing. */
struct checkpoints {
    uint64_t cells[2][CELLS];
    long step; /* of the last one that this PE knows to be complete on all PEs; 0 for none */
};

struct symmetric {
    uint64_t cells[2][CELLS]; /* for even and odd steps */
    struct checkpoints checkpoints;
};

static long fatal_step = -1, fatal_delay_ns;

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void choose_victim(long seed)
{
    srand48(seed);
    if (shmem_n_pes() < 2 || lrand48() % shmem_n_pes() != shmem_my_pe())
        return;
    fatal_step = lrand48() % (STEPS * 4 / 5);
    fatal_delay_ns = 1 + lrand48() % 50000;
}

/* A timer lets the signal come anywhere, inside the library too. */
static void kill_this_pe_soon(void)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) ||
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = fatal_delay_ns}, NULL))
        raise(SIGKILL);
}

static void update(uint64_t *next, const uint64_t *cells, int first, int end)
{
    for (int i = first; i < end; i++)
        next[i] = cells[(i + CELLS - 1) % CELLS] * 3 + (cells[i] >> 7) + cells[(i + 1) % CELLS] * 5;
}

static int slot_of(long step) { return (int)(step / STEPS_PER_CHECKPOINT % 2); }

/* Iterates from `step` to the last, whose checkpoint is the result. After a failure every call
 * returns at once, so one look at the status in each step is enough. */
static int iterate(struct symmetric *shared, long step, double *last_good_step)
{
    int me = shmem_my_pe(), npes = shmem_n_pes();
    int before = (me + npes - 1) % npes, after = (me + 1) % npes;
    int first = CELLS * me / npes, end = CELLS * (me + 1) / npes;
    while (step < STEPS) {
        if (step == fatal_step)
            kill_this_pe_soon();
        uint64_t *next = shared->cells[(step + 1) % 2];
        update(next, shared->cells[step % 2], first, end);
        shmem_uint64_p(&next[first], next[first], before);
        shmem_uint64_p(&next[end - 1], next[end - 1], after);

        int is_checkpoint = ++step % STEPS_PER_CHECKPOINT == 0;
        if (is_checkpoint) {
            uint64_t *saved = shared->checkpoints.cells[slot_of(step)];
            shmem_uint64_put(&saved[first], &next[first], (size_t)(end - first), me);
            shmem_uint64_put(&saved[first], &next[first], (size_t)(end - first), after);
        }
        shmem_barrier_all();
        if (shmemx_instance_status())
            break;
        *last_good_step = seconds();
        if (is_checkpoint)
            shared->checkpoints.step = step;
    }
    return shmemx_instance_status();
}

static void fill_first_step(uint64_t *cells)
{
    for (int i = 0; i < CELLS; i++)
        cells[i] = (uint64_t)i * i + 1;
}

/* Gives every PE the whole of the newest complete checkpoint, and returns its step. */
static long restore(struct symmetric *shared)
{
    struct checkpoints *checkpoints = &shared->checkpoints;
    shmem_long_max_reduce(SHMEM_TEAM_WORLD, &checkpoints->step, &checkpoints->step, 1);
    long step = checkpoints->step;
    if (step)
        shmem_uint64_or_reduce(SHMEM_TEAM_WORLD, shared->cells[step % 2],
                               checkpoints->cells[slot_of(step)], CELLS);
    else
        fill_first_step(shared->cells[0]);
    return step;
}

static void report_loss(double last_good_step)
{
    int lost = -1;
    shmemx_instance_lost_pes(&lost, 1);
    printf("PE %d: lost PE %d, %.3f s after the last good step: %s\n", shmem_my_pe(), lost,
           seconds() - last_good_step, shmemx_instance_error_text());
}

/* Returns the survivors' new memory, with the cells of `step` in it, or NULL. */
static struct symmetric *recover(const struct symmetric *old, long *step)
{
    static struct checkpoints kept; /* the heap goes with its instance */
    if (old)
        kept = old->checkpoints;
    struct symmetric *shared = shmemx_instance_shrink() ? NULL : shmem_calloc(1, sizeof *shared);
    if (!shared)
        return NULL;
    shared->checkpoints = kept;
    *step = restore(shared);
    /* The cells are now shared out differently, so the old parts must go. */
    shared->checkpoints = (struct checkpoints){0};
    shmem_barrier_all();
    return shared;
}

static int equals_serial_result(const uint64_t *result)
{
    static uint64_t cells[2][CELLS];
    fill_first_step(cells[0]);
    for (int step = 0; step < STEPS; step++)
        update(cells[(step + 1) % 2], cells[step % 2], 0, CELLS);
    return !memcmp(result, cells[STEPS % 2], sizeof *cells);
}

int main(int argc, char **argv)
{
    if (shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS}))
        return 1;
    choose_victim(argc > 1 ? strtol(argv[1], NULL, 10) : 1);

    double last_good_step = seconds();
    struct symmetric *shared = shmem_calloc(1, sizeof *shared);
    if (shared)
        fill_first_step(shared->cells[0]);
    if (!shared || iterate(shared, 0, &last_good_step)) {
        report_loss(last_good_step);
        long step;
        fatal_step = -1;
        if (!(shared = recover(shared, &step)))
            return 1;
        if (step < STEPS && !iterate(shared, step, &last_good_step))
            restore(shared);
    } else {
        restore(shared);
    }

    int is_right = !shmemx_instance_status() && equals_serial_result(shared->cells[STEPS % 2]);
    printf("PE %d of %d: %s\n", shmem_my_pe(), shmem_n_pes(), is_right ? "[SUCCESS]" : "[FAILED]");
    shmem_finalize();
    return !is_right;
}
