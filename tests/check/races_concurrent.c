/* Races between two activities of one PE, each run as threads, OpenMP sections and kernel blocks.
 * A pipe, which the checker cannot see, fixes which of the two comes first. */
#include "pair.h"

#include <malloc.h>
#include <omp.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LARGE (1 << 18)

static void (*activities[2])(void);
static int turn_pipe[2];
static sem_t turn;
static bool orders; /* the turn passes in a way that the checker sees */
static int *buffer;

static void *run_in_turn(void *is_second)
{
    char token = 0;
    if (is_second && (read(turn_pipe[0], &token, 1) != 1 || (orders && sem_wait(&turn))))
        abort();
    activities[is_second != NULL]();
    if (!is_second && (write(turn_pipe[1], &token, 1) != 1 || (orders && sem_post(&turn))))
        abort();
    return NULL;
}

static void run_threads(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run_in_turn, NULL);
    run_in_turn(&thread);
    pthread_join(thread, NULL);
}

static void run_sections(void)
{
#pragma omp parallel sections num_threads(2)
    {
#pragma omp section
        run_in_turn(NULL);
#pragma omp section
        run_in_turn(&turn);
    }
}

static void run_block(void *unused) { run_in_turn(shmemx_block_index() ? &unused : NULL); }
static void run_blocks(void) { shmemx_launch(NULL, 2, run_block, NULL, 0); }

static void (*run_both)(void);

/* On PE 0, runs one after the other. Only the corrected twin orders them. */
static void in_turn(void (*first)(void), void (*second)(void))
{
    activities[0] = first;
    activities[1] = second;
    if (me != 0)
        return;
    if (pipe(turn_pipe) || sem_init(&turn, 0, 0))
        abort();
    run_both();
}

#define PAIR_RUN_BY(name, words, how)                                                              \
    PAIR(name##_in_##how, 2, words)                                                                \
    {                                                                                              \
        run_both = run_##how;                                                                      \
        orders = fixed;                                                                            \
        name();                                                                                    \
    }

#define PAIRS(name, words)                                                                         \
    static void name(void);                                                                        \
    PAIR_RUN_BY(name, words, threads)                                                              \
    PAIR_RUN_BY(name, words, sections)                                                             \
    PAIR_RUN_BY(name, words, blocks)                                                               \
    static void name(void)

/* ---- Private buffers ---- */

static void load_buffer(void) { AT(LOAD(*buffer)); }
static void store_buffer(void) { AT(STORE(*buffer, 1)); }
static void get_blocking(void) { AT(shmem_int_get(buffer, &x, 1, 1)); }
static void put_blocking(void) { AT(shmem_int_put(&y, buffer, 1, 1)); }

static void get_and_quiet(void)
{
    AT(shmem_int_get_nbi(buffer, &x, 1, 1));
    shmem_quiet();
}

static void fetch_and_quiet(void)
{
    AT(shmem_int_atomic_fetch_inc_nbi(buffer, &x, 1));
    shmem_quiet();
}

static void on_heap(void (*first)(void), void (*second)(void))
{
    buffer = calloc(1, sizeof *buffer);
    in_turn(first, second);
    free(buffer);
}

static void on_stack(void (*first)(void), void (*second)(void))
{
    int local = 0;
    buffer = &local;
    in_turn(first, second);
    buffer = NULL;
}

PAIRS(heap_load_after_get, "a local buffer") { on_heap(get_and_quiet, load_buffer); }
PAIRS(heap_load_before_get, "a local buffer") { on_heap(load_buffer, get_and_quiet); }
PAIRS(stack_load_after_fetch, "a local buffer") { on_stack(fetch_and_quiet, load_buffer); }
PAIRS(stack_store_before_put, "a local buffer") { on_stack(store_buffer, put_blocking); }
PAIRS(put_of_what_another_gets, "a local buffer") { on_heap(get_blocking, put_blocking); }

static void get_large(void)
{
    static int source[LARGE];
    AT(shmem_int_get(buffer - LARGE / 2, source, LARGE, 1));
}

PAIRS(load_inside_a_large_get, "a local buffer")
{
    int *mapped =
        mmap(NULL, LARGE * sizeof(int), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    buffer = mapped + LARGE / 2;
    in_turn(get_large, load_buffer);
}

/* An operation of any size is no race with itself. */
static void get_all_sizes(void)
{
    static int source[LARGE];
    int *dest = malloc(sizeof source);
    for (size_t count = 1; count <= LARGE; count += count / 4 + 1) {
        shmem_int_get_nbi(dest, source, count, 1);
        shmem_quiet();
    }
    free(dest);
    get_blocking();
}

PAIRS(gets_of_all_sizes, "a local buffer") { on_heap(get_all_sizes, load_buffer); }

/* The allocator hands the block to the other thread, which is no race. */
static void use_own_block(void)
{
    int *own = malloc(LARGE * sizeof *own);
    STORE(*own, 0);
    shmem_int_get(own, &y, 1, 1);
    LOAD(*own);
    free(own);
}

static void load_buffer_if_faulty(void)
{
    use_own_block();
    EITHER(load_buffer(), 0);
}

static void get_after_own_block(void)
{
    use_own_block();
    get_blocking();
}

PAIRS(freed_memory_is_forgotten, "a local buffer")
{
    orders = false;
    mallopt(M_MMAP_THRESHOLD, LARGE);
    on_heap(load_buffer_if_faulty, get_after_own_block);
}

/* ---- A fence or a quiet covers only the calls that happen before it ---- */

static void put_x(void) { AT(shmem_int_p(&x, 1, 1)); }
static void flag_only(void) { raise_flag(1); }

static void put_and_fence(void)
{
    put_x();
    shmem_fence();
}

static void fence_and_flag(void)
{
    shmem_fence();
    raise_flag(1);
}

static void quiet_and_flag(void)
{
    shmem_quiet();
    raise_flag(1);
}

static void load_behind_flag(void (*first)(void), void (*second)(void))
{
    in_turn(first, second);
    if (me == 1) {
        await_flag();
        AT(LOAD(x));
    }
}

PAIRS(flag_behind_the_fence_of_another, "'x'") { load_behind_flag(put_and_fence, flag_only); }
PAIRS(fence_behind_the_put_of_another, "'x'") { load_behind_flag(put_x, fence_and_flag); }
PAIRS(quiet_behind_the_put_of_another, "'x'") { load_behind_flag(put_x, quiet_and_flag); }

static void put_x_again(void) { AT(shmem_int_p(&x, 2, 1)); }

PAIRS(put_behind_the_fence_of_another, "'x'") { in_turn(put_and_fence, put_x_again); }

static void get_only(void) { AT(shmem_int_get_nbi(buffer, &x, 1, 1)); }

static void quiet_and_load(void)
{
    shmem_quiet();
    load_buffer();
}

PAIRS(quiet_behind_the_get_of_another, "a local buffer") { on_heap(get_only, quiet_and_load); }

/* A kernel's blocks make a barrier together, so this has no form for them. */
static void barrier_behind_the_put_of_another(void)
{
    in_turn(put_x, shmem_barrier_all);
    if (me == 1) {
        shmem_barrier_all();
        AT(LOAD(x));
    }
}

PAIR_RUN_BY(barrier_behind_the_put_of_another, "'x'", threads)
PAIR_RUN_BY(barrier_behind_the_put_of_another, "'x'", sections)

static int many[1000];

static void *put_many(void *count)
{
    for (int i = 0; i < 1000; i++) {
        AT(shmem_int_p(&many[i], 1, 1));
        if (i + 1 == *(int *)count)
            sem_post(&turn);
    }
    return write(turn_pipe[1], "", 1) == 1 ? NULL : count;
}

/* The quiet covers exactly the puts before the semaphore, wherever that lies among many. */
PAIR(quiet_behind_some_puts_of_another, 2, "byte 1332 of 'many'")
{
    int count = fixed ? 334 : 333;
    pthread_t thread;
    char token;
    if (me == 1) {
        await_flag();
        for (int i = 0; i < 334; i++)
            AT(LOAD(many[i]));
    } else if (!pipe(turn_pipe) && !sem_init(&turn, 0, 0) &&
               !pthread_create(&thread, NULL, put_many, &count)) {
        if (read(turn_pipe[0], &token, 1) == 1 && !sem_wait(&turn))
            quiet_and_flag();
        pthread_join(thread, NULL);
    }
}

/* One fence and one flag publish the puts of many threads, in many rounds. */
PAIR(one_fence_for_many_threads, 2, "'data'")
{
    for (int round = 1; round <= 20; round++) {
#pragma omp parallel for num_threads(4) schedule(static)
        for (int i = 0; i < 64; i++)
            AT(shmem_int_p(&data[i], round, !me));
        FIX(shmem_fence());
        shmem_int_atomic_set(&flag, round, !me);
        shmem_int_wait_until(&flag, SHMEM_CMP_EQ, round);
        for (int i = 0; i < 64; i++)
            AT(LOAD(data[i]));
        shmem_barrier_all();
    }
}

/* ---- Activities that end before the next has begun still run on different threads ---- */

PAIR(quick_sections, 2, "a local buffer")
{
    int local = 0, other = 0;
#pragma omp parallel num_threads(2)
    {
        if (omp_get_thread_num())
            usleep(5000);
#pragma omp sections
        {
#pragma omp section
            AT(shmem_int_get(&local, &x, 1, !me));
#pragma omp section
            AT(LOAD(*(fixed ? &other : &local)));
        }
        /* Each of more sections than threads still runs once. */
#pragma omp sections
        {
#pragma omp section
            shmem_int_atomic_add(&y, 4, me);
#pragma omp section
            shmem_int_atomic_add(&y, 1, me);
#pragma omp section
            shmem_int_atomic_add(&y, 2, me);
        }
    }
    shmem_quiet();
    if (y != 7)
        abort();
}

static void first_and_last_block(void *unused)
{
    (void)unused;
    if (shmemx_block_index() == 1)
        get_blocking();
    FIX(shmemx_block_sync());
    if (shmemx_block_index() == shmemx_block_count() - 1)
        load_buffer();
}

PAIR(quick_blocks, 2, "a local buffer")
{
    buffer = calloc(1, sizeof *buffer);
    shmemx_launch(NULL, 40, first_and_last_block, NULL, 0);
    free(buffer);
}

/* OpenMP's own copies of variables pass between threads in ways that are no race. */
PAIR(private_copies_of_openmp, 2, "a local buffer")
{
    int sum = 0, shared = 0;
    for (int round = 0; round < 4; round++) {
#pragma omp parallel num_threads(6) reduction(+ : sum)
        shmem_int_get(&sum, &y, 1, !me);
    }
#pragma omp parallel num_threads(3)
    {
#pragma omp single
        for (int i = 0; i < 500; i++) {
#pragma omp task firstprivate(i)
            shmem_int_get(&i, &y, 1, !me);
        }
        if (!fixed || !omp_get_thread_num())
            AT(shmem_int_get(&shared, &y, 1, !me));
    }
}
