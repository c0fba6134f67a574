/* A job that outlives lost PEs.
 *
 *     oshrun -np 4 [--spares 1] survive [SEED]
 *
 * The PEs iterate a stencil on a ring of cells, and save checkpoints. The seed picks one PE, and a
 * moment at which it is killed. The others go on from the last checkpoint, with a spare in its
 * place if there is one, and compare their result with a serial run. */
#include <shmemx.h>

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { CELLS = 4096, STEPS = 500, STEPS_PER_CHECKPOINT = 20 };

/* Only a PE's own range of the cells is up to date, with one more on each side. */
static struct state {
    long step;
    uint64_t cells[2][CELLS]; /* for even and odd steps */
} state;

static long fatal_step = -1, fatal_delay_ns;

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

static void fill_first_step(uint64_t *cells)
{
    for (int i = 0; i < CELLS; i++)
        cells[i] = (uint64_t)i * i + 1;
}

static void update(uint64_t *next, const uint64_t *cells, int first, int end)
{
    for (int i = first; i < end; i++)
        next[i] = cells[(i + CELLS - 1) % CELLS] * 3 + (cells[i] >> 7) + cells[(i + 1) % CELLS] * 5;
}

static int save(void)
{
    return shmemx_checkpoint_save("stencil", &(shmemx_object_t){&state, sizeof state}, 1);
}

/* Takes each range from the PE that saved it, since there may be fewer PEs now. A job that keeps
 * its size needs only one call, with shmem_my_pe(). */
static int restore(void)
{
    static struct state saved;
    int status = 0;
    for (int pe = 0, npes = 1; pe < npes && !status; pe++) {
        status = shmemx_checkpoint_restore("stencil", &(shmemx_object_t){&saved, sizeof saved}, 1,
                                           pe, &npes);
        state.step = saved.step;
        for (int i = status ? CELLS : CELLS * pe / npes; !status && i < CELLS * (pe + 1) / npes;
             i++)
            state.cells[saved.step % 2][i] = saved.cells[saved.step % 2][i];
    }
    return status ? status : shmem_team_sync(SHMEM_TEAM_WORLD);
}

/* After a failure every call returns at once, so one look at the status in each step is enough. */
static int iterate(void)
{
    int me = shmem_my_pe(), npes = shmem_n_pes(), status = 0;
    int first = CELLS * me / npes, end = CELLS * (me + 1) / npes;
    while (state.step < STEPS && !status) {
        if (state.step == fatal_step)
            kill_this_pe_soon();
        uint64_t *next = state.cells[(state.step + 1) % 2];
        update(next, state.cells[state.step % 2], first, end);
        shmem_uint64_p(&next[first], next[first], (me + npes - 1) % npes);
        shmem_uint64_p(&next[end - 1], next[end - 1], (me + 1) % npes);
        status = ++state.step % STEPS_PER_CHECKPOINT ? shmemx_team_barrier(SHMEM_TEAM_WORLD, NULL)
                                                     : save();
    }
    return status;
}

/* Runs from the last checkpoint to the end, and gives every PE all the cells. */
static int run(long seed)
{
    int status = restore();
    if (status == -ENOENT) {
        fill_first_step(state.cells[0]);
        choose_victim(seed);
        status = save();
    }
    if (!status)
        status = iterate();
    return status ? status : restore();
}

static int equals_serial_result(void)
{
    static uint64_t cells[2][CELLS];
    fill_first_step(cells[0]);
    for (int step = 0; step < STEPS; step++)
        update(cells[(step + 1) % 2], cells[step % 2], 0, CELLS);
    return !memcmp(state.cells[STEPS % 2], cells[STEPS % 2], sizeof *cells);
}

int main(int argc, char **argv)
{
    /* A spare waits in this call until it is needed, and then runs like any other PE. */
    if (shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS}))
        return 1;
    int status;
    while ((status = run(argc > 1 ? strtol(argv[1], NULL, 10) : 1)) == -ESRCH) {
        int lost = -1;
        shmemx_instance_lost_pes(&lost, 1);
        printf("PE %d: lost PE %d: %s\n", shmem_my_pe(), lost, shmemx_instance_error_text());
        if (shmemx_instance_replace())
            return 1;
    }
    int is_right = !status && equals_serial_result();
    printf("PE %d of %d: %s\n", shmem_my_pe(), shmem_n_pes(), is_right ? "[SUCCESS]" : "[FAILED]");
    shmem_finalize();
    return !is_right;
}
