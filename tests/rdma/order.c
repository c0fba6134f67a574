/* Fences, signals and quiet hold across the two paths, and threads work side by side. */
#include "jobs.h"

#include <pthread.h>

#define LARGE (96 * KIB)
#define THREADS 3

struct mailbox {
    char data[LARGE];
    uint64_t flag, answer;
};

/* By RDMA, small or large, or by packets: in a stream, or with a signal. */
static void write_data(shmem_ctx_t context, struct mailbox *box, const char *source, int way,
                       int pe)
{
    static uint64_t unused;
    switch (way) {
    case 0: shmem_ctx_putmem_nbi(context, box->data, source, LARGE, pe); break;
    case 1:
        for (size_t at = 0; at < LARGE; at += 4 * KIB)
            shmem_ctx_putmem(context, box->data + at, source + at, 4 * KIB, pe);
        break;
    case 2:
        for (size_t at = 0; at < LARGE; at += 8 * KIB)
            shmem_ctx_putmem_signal_nbi(context, box->data + at, source + at, 8 * KIB, &unused, 1,
                                        SHMEM_SIGNAL_ADD, pe);
        break;
    default:
        shmem_ctx_putmem(context, box->data, source, LARGE - 4 * KIB, pe);
        for (size_t at = LARGE - 4 * KIB; at < LARGE; at += 64)
            shmem_ctx_putmem(context, box->data + at, source + at, 64, pe);
    }
}

/* Writes old data one way, the new data another way, and then the flag a third way. */
static void send_round(shmem_ctx_t context, struct mailbox *box, char *own, uint64_t round, int pe)
{
    char *fresh = memset(own + LARGE, (int)round, LARGE);
    write_data(context, box, memset(own, -1, LARGE), (int)(round % 4), pe);
    shmem_ctx_fence(context);
    int way = (int)(round / 4 % 7);
    if (way == 4) {
        shmem_ctx_putmem_signal_nbi(context, box->data, fresh, LARGE, &box->flag, round,
                                    SHMEM_SIGNAL_SET, pe);
    } else if (way == 5) {
        shmem_ctx_putmem_signal(context, box->data, fresh, LARGE, &box->flag, round,
                                SHMEM_SIGNAL_SET, pe);
    } else {
        write_data(context, box, fresh, way % 4, pe);
        if (way == 6)
            shmem_ctx_quiet(context);
        else
            shmem_ctx_fence(context);
        if (PLAIN_FLAGS && round % 3)
            shmem_ctx_uint64_p(context, &box->flag, round, pe);
        else
            shmem_ctx_uint64_atomic_set(context, &box->flag, round, pe);
    }
}

static void exchange(shmem_ctx_t context, struct mailbox *box)
{
    int pe = (shmem_my_pe() + shmem_n_pes() / 2) % shmem_n_pes();
    char *own = malloc(2 * LARGE);
    for (uint64_t round = 1; round <= 28; round++) {
        send_round(context, box, own, round, pe);
        shmem_uint64_wait_until(&box->flag, SHMEM_CMP_EQ, round);
        CHECK(is_filled(box->data, LARGE, (int)round));
        shmem_ctx_uint64_atomic_set(context, &box->answer, round, pe);
        shmem_uint64_wait_until(&box->answer, SHMEM_CMP_GE, round);
        shmem_ctx_quiet(context);
    }
    free(own);
}

SCENARIO(both_paths)
{
    static long counter;
    shmem_init();
    exchange(SHMEM_CTX_DEFAULT, shmem_calloc(1, sizeof(struct mailbox)));
    for (int i = 0; i < 200; i++)
        shmem_long_atomic_fetch_inc(&counter, 0);
    shmem_barrier_all();
    CHECK_EQUAL(shmem_long_g(&counter, 0), 200 * shmem_n_pes());
    shmem_finalize();
}

LISTED_TEST(short_order_holds_across_paths_and_atomics_are_exact_beside_a_neighbours)
{
    assert_clean(rdma_run(4, "both_paths", "ISOMEM_NODE_SIZE=2"));
}

static struct mailbox *boxes;

/* The first two threads share the default context. */
static void *run_thread(void *box)
{
    shmem_ctx_t context = SHMEM_CTX_DEFAULT;
    if ((struct mailbox *)box - boxes >= 2)
        CHECK(!shmem_ctx_create(SHMEM_CTX_PRIVATE, &context));
    exchange(context, box);
    if (context != SHMEM_CTX_DEFAULT)
        shmem_ctx_destroy(context);
    return NULL;
}

SCENARIO(threads)
{
    pthread_t threads[THREADS];
    CHECK(!shmem_init_thread(SHMEM_THREAD_MULTIPLE, &(int){0}));
    boxes = shmem_calloc(THREADS, sizeof *boxes);
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], NULL, run_thread, &boxes[i]));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    shmem_finalize();
}

LISTED_TEST(threads_keep_their_order) { assert_clean(rdma_run(2, "threads", NULL)); }

/* PE 0 makes no call of ours after the put, until PE 1 has seen the signal. */
SCENARIO(left_behind)
{
    static struct mailbox box;
    static char source[LARGE];
    shmem_init();
    if (shmem_my_pe() == 0) {
        shmem_putmem_signal_nbi(box.data, memset(source, 7, LARGE), LARGE, &box.flag, 1,
                                SHMEM_SIGNAL_SET, 1);
        while (!__atomic_load_n(&box.answer, __ATOMIC_ACQUIRE))
            usleep(1000);
    } else {
        shmem_signal_wait_until(&box.flag, SHMEM_CMP_EQ, 1);
        CHECK(is_filled(box.data, LARGE, 7));
        shmem_uint64_atomic_set(&box.answer, 1, 0);
    }
    shmem_finalize();
}

LISTED_TEST(a_signal_leaves_while_its_issuer_computes)
{
    assert_clean(rdma_run(2, "left_behind", NULL));
}
