/* OpenSHMEM's host calls with GPU memory on either side, on the emulated GPU, where the host
 * faults if it touches that memory itself. */
#include "check.h"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <shmemx.h>
#include <shmemx_cuda.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* More than one batch of a ring's slots. */
#define LARGE 600000
#define THREADS 3
#define ADDS 20

enum kind { HOST_HEAP, GPU_HEAP, HOST_PRIVATE, GPU_PRIVATE, KINDS };

static int me, npes, next, previous;
static int *buffers[KINDS], *targets[HOST_PRIVATE], scratch[LARGE];

static void copy(void *dest, const void *source, int count)
{
    CHECK(!cudaMemcpy(dest, source, (size_t)count * sizeof(int), cudaMemcpyDefault) &&
          !cudaStreamSynchronize(NULL));
}

static void fill(int *buffer, int count, int first, int step)
{
    for (int i = 0; i < count; i++)
        scratch[i] = first + i * step;
    copy(buffer, scratch, count);
}

static const int *look(const int *buffer, int count)
{
    copy(scratch, buffer, count);
    return scratch;
}

static void expect(const int *buffer, int count, int first)
{
    const int *got = look(buffer, count);
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(got[i], first + i);
}

static void test_transfers(shmem_ctx_t ctx, int *target, int *local, int count)
{
    fill(local, count, me * LARGE + count, 1);
    shmem_ctx_int_put_nbi(ctx, target, local, (size_t)count, next);
    shmem_ctx_quiet(ctx);
    shmem_sync_all();
    expect(target, count, previous * LARGE + count);
    shmem_ctx_int_get(ctx, local, target, (size_t)count, previous);
    expect(local, count, (previous + npes - 1) % npes * LARGE + count);
    shmem_sync_all();
}

static void test_strides(int *target, int *local)
{
    fill(target, 60, -1, 0);
    fill(local, 60, 0, 1);
    shmem_barrier_all();
    shmem_int_ibput(target, local, 3, 4, 2, 12, next);
    shmem_barrier_all();
    const int *got = look(target, 60);
    for (int i = 0; i < 60; i++)
        CHECK_EQUAL(got[i], i < 36 && i % 3 < 2 ? i / 3 * 4 + i % 3 : -1);
    shmem_int_iget(local, target, 2, 3, 12, previous);
    got = look(local, 60);
    for (int i = 0; i < 60; i++)
        CHECK_EQUAL(got[i], i < 24 && i % 2 == 0 ? 2 * i : i);
    shmem_barrier_all();
}

/* A signal, or a flag behind a fence, follows the data whichever memory each lies in. */
static void test_order(int *target, int *local, uint64_t *words)
{
    static uint64_t round;
    for (int fenced = 0; fenced < 2; fenced++) {
        fill(local, 5000, (int)++round, 1);
        if (fenced) {
            shmem_int_put(target, local, 5000, next);
            shmem_fence();
            shmem_uint64_p(words, round, next);
        } else {
            shmem_int_put_signal_nbi(target, local, 5000, words, round, SHMEM_SIGNAL_SET, next);
        }
        CHECK_EQUAL(shmem_signal_wait_until(words, SHMEM_CMP_EQ, round), round);
        expect(target, 5000, (int)round);
        shmem_barrier_all();
    }
}

static void test_atomics(int *words, int *local)
{
    fill(words, 4, 12, 0);
    shmem_barrier_all();
    CHECK_EQUAL(shmem_int_atomic_fetch_add(words, -2, next), 12);
    CHECK_EQUAL(shmem_int32_atomic_fetch_or(words, 5, next), 10);
    shmem_int32_atomic_and(words, 6, next);
    shmem_fence();
    CHECK_EQUAL(shmem_int32_atomic_fetch_xor(words, 3, next), 6);
    CHECK_EQUAL(shmem_int_atomic_compare_swap(words, 4, 9, next), 5);
    CHECK_EQUAL(shmem_int_atomic_compare_swap(words, 5, 8, next), 5);
    shmem_int_atomic_swap_nbi(local, words, 1, next);
    shmem_int_atomic_set(words + 2, 7, next);
    shmem_quiet();
    CHECK(*look(local, 1) == 8 && shmem_int_atomic_fetch(words, next) == 1);
    CHECK(shmem_int_g(words + 1, next) == 12);

    shmemx_int_atomic_min(words + 3, -4, next);
    shmem_fence();
    CHECK_EQUAL(shmemx_int_atomic_fetch_max(words + 3, 12, next), -4);
    shmem_barrier_all();

    float *real = (float *)words + 4;
    shmem_float_atomic_set(real, 1.5F, next);
    shmem_fence();
    CHECK_EQUAL(shmemx_float_atomic_fetch_add(real, -4, next), 1.5);
    CHECK_EQUAL(shmemx_float_atomic_fetch_min(real, -3, next), -2.5);
    CHECK_EQUAL(shmemx_float_atomic_fetch_max(real, -1, next), -3);
    CHECK_EQUAL(shmem_float_atomic_fetch(real, next), -1);
    shmem_barrier_all();
}

/* `words` holds 1, 12, 7, 12. */
static void test_waits(int *words)
{
    size_t indices[4];
    CHECK(shmem_int_test(words, SHMEM_CMP_EQ, 1) && !shmem_int_test(words, SHMEM_CMP_GT, 1));
    CHECK_EQUAL(shmem_int_wait_until_any(words, 4, NULL, SHMEM_CMP_EQ, 7), 2);
    CHECK_EQUAL(shmem_int_wait_until_some(words, 4, indices, NULL, SHMEM_CMP_GT, 7), 2);
    CHECK(indices[0] == 1 && indices[1] == 3);
    CHECK(shmem_int_wait_until_any(words, 2, (int[]){1, 1}, SHMEM_CMP_EQ, 0) == SIZE_MAX);
    shmem_int_wait_until_all(words, 4, (int[]){1, 0, 1, 0}, SHMEM_CMP_EQ, 12);
}

static void *add(void *word)
{
    for (int i = 0; i < ADDS; i++)
        shmem_uint64_atomic_fetch_inc(word, 0);
    return NULL;
}

static void test_threads(uint64_t *word)
{
    fill((int *)word, 2, 0, 0);
    shmem_barrier_all();
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], NULL, add, word));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    shmem_barrier_all();
    CHECK_EQUAL(shmem_uint64_g(word, 0), npes * THREADS * ADDS);
}

static void start(shmem_ctx_t *early)
{
    shmem_init();
    me = shmem_my_pe(), npes = shmem_n_pes();
    next = (me + 1) % npes, previous = (me + npes - 1) % npes;
    CHECK(!shmem_ctx_create(0, early) &&
          !shmemx_cuda_init(SHMEMX_CUDA_ANY_DEVICE, 3 * sizeof scratch));
    buffers[HOST_HEAP] = shmem_malloc(sizeof scratch);
    targets[HOST_HEAP] = shmem_malloc(sizeof scratch);
    buffers[GPU_HEAP] = shmemx_cuda_malloc(sizeof scratch);
    targets[GPU_HEAP] = shmemx_cuda_malloc(sizeof scratch);
    CHECK((buffers[HOST_PRIVATE] = malloc(sizeof scratch)) &&
          !cudaMalloc((void **)&buffers[GPU_PRIVATE], sizeof scratch));
}

int main(void)
{
    shmem_ctx_t early, late;
    start(&early);
    CHECK(!shmem_ctx_create(0, &late));
    uint64_t *words[] = {shmem_malloc(8), shmemx_cuda_malloc(8)};
    for (int i = 0; i < 2; i++)
        fill((int *)words[i], 2, 0, 0);
    shmem_barrier_all();
    for (int target = 0; target < HOST_PRIVATE; target++) {
        for (int local = 0; local < KINDS; local++) {
            test_transfers(SHMEM_CTX_DEFAULT, targets[target], buffers[local], 3);
            test_transfers(local % 2 ? early : late, targets[target], buffers[local],
                           local < HOST_PRIVATE ? 70000 : LARGE);
            test_strides(targets[target], buffers[local]);
            test_order(targets[target], buffers[local], words[0]);
            test_order(targets[target], buffers[local], words[1]);
        }
        test_atomics(targets[target], buffers[GPU_PRIVATE]);
        test_waits(targets[target]);
    }
    test_threads(words[1]);
    shmem_finalize();
    free(buffers[HOST_PRIVATE]);
    CHECK(!cudaFree(buffers[GPU_PRIVATE]) && !isomem_emulator_objects());
}
