/* Warm puts and gets need nothing of the target, by the device's own counters. */
#include "jobs.h"

#include <dlfcn.h>
#include <signal.h>

#define GETS 50

static _Atomic long registrations;

/* UCX calls one of these two, depending on how it was compiled. */
#pragma GCC visibility push(default)
void *ibv_reg_mr_iova2(void *domain, void *address, size_t bytes, uint64_t iova, unsigned access);
void *ibv_reg_mr(void *domain, void *address, size_t bytes, int access);
#pragma GCC visibility pop

void *ibv_reg_mr_iova2(void *domain, void *address, size_t bytes, uint64_t iova, unsigned access)
{
    __typeof__(ibv_reg_mr_iova2) *real =
        dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), "ibv_reg_mr_iova2");
    registrations++;
    return real(domain, address, bytes, iova, access);
}

void *ibv_reg_mr(void *domain, void *address, size_t bytes, int access)
{
    return ibv_reg_mr_iova2(domain, address, bytes, (uintptr_t)address, (unsigned)access);
}

static long counter(const char *name)
{
    char text[32];
    FILE *file = fopen(text_of("/sys/class/infiniband/rxe0/ports/1/hw_counters/%s", name), "re");
    CHECK(file && fgets(text, sizeof text, file) && !fclose(file));
    return strtol(text, NULL, 10);
}

struct counts {
    long sends, packets, registrations;
};

/* Of both PEs, which share the device. The kernel caches its counters for 10 ms. */
static struct counts count_since(struct counts before)
{
    usleep(50000);
    return (struct counts){counter("rdma_sends") - before.sends,
                           counter("sent_pkts") - before.packets,
                           registrations - before.registrations};
}

static char global[MIB];
static long pid;

static void put_and_get(shmem_ctx_t context, char *object, char *own, size_t bytes, int value)
{
    memset(own, value, bytes);
    shmem_ctx_putmem(context, object, own, bytes, 1);
    shmem_ctx_quiet(context);
    memset(own, 0, bytes);
    shmem_ctx_getmem(context, own, object, bytes, 1);
    CHECK(is_filled(own, bytes, value));
    memset(own, value + 1, bytes);
    shmem_ctx_putmem_nbi(context, object, own, bytes, 1);
    shmem_ctx_fence(context);
    shmem_ctx_getmem_nbi(context, own + MIB, object, bytes, 1);
    shmem_ctx_quiet(context);
    CHECK(is_filled(own + MIB, bytes, value + 1));
}

static void access_all(shmem_ctx_t context, char *block, char *own, int value)
{
    static const size_t sizes[] = {MIB, 20 * KIB, KIB, 8, 1};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        put_and_get(SHMEM_CTX_DEFAULT, block, own, sizes[i], value++);
        put_and_get(context, global, own, sizes[i], value++);
    }
}

static void access_stopped_target(char *block)
{
    char *own = malloc(2 * MIB);
    shmem_ctx_t context;
    CHECK(!shmem_ctx_create(SHMEM_CTX_PRIVATE, &context));
    pid_t target = (pid_t)shmem_long_g(&pid, 1);
    struct counts start = count_since((struct counts){0});
    access_all(context, block, own, 10);
    access_all(context, block, own, 20);
    struct counts cold = count_since(start);
    CHECK(cold.sends > 0 && cold.registrations > 0);

    CHECK(!kill(target, SIGSTOP));
    usleep(300000);
    start = count_since((struct counts){0});
    access_all(context, block, own, 30);
    struct counts warm = count_since(start);
    start = count_since((struct counts){0});
    for (int i = 0; i < GETS; i++)
        CHECK_EQUAL(shmem_long_g(&pid, 1), target);
    struct counts gets = count_since(start);
    CHECK(!kill(target, SIGCONT));
    printf("sends %ld, registrations %ld; packets for each 8-byte get %g\n",
           warm.sends + gets.sends, warm.registrations + gets.registrations,
           (double)gets.packets / GETS);
    shmem_ctx_destroy(context);
    free(own);
}

SCENARIO(stopped_target)
{
    shmem_init();
    pid = getpid();
    char *block = (char *)shmem_malloc(2 * REGION) + REGION - MIB / 2;
    if (shmem_my_pe() == 0)
        access_stopped_target(block);
    shmem_finalize();
}

/* A read is two packets: the request, and the response. */
LISTED_TEST(short_warm_transfers_need_no_send_and_no_registration)
{
    NEED_DEVICE();
    struct process *job = rdma_run(2, "stopped_target", "UCX_KEEPALIVE_INTERVAL=1000s");
    assert_clean(job);
    assert_string_equal(job->out, "sends 0, registrations 0; packets for each 8-byte get 2\n");
}

SCENARIO(stream)
{
    enum { COUNT = 20000 };
    shmem_init();
    long *words = shmem_malloc(COUNT * sizeof *words);
    shmem_long_p(words, 0, 1);
    shmem_barrier_all();
    struct counts start = count_since((struct counts){0});
    for (long i = 0; i < COUNT && shmem_my_pe() == 0; i++)
        shmem_long_p(words + i, i, 1);
    shmem_barrier_all();
    CHECK(count_since(start).packets < COUNT / 10);
    for (long i = 0; i < COUNT && shmem_my_pe() == 1; i++)
        CHECK_EQUAL(words[i], i);
    shmem_finalize();
}

LISTED_TEST(a_stream_of_tiny_puts_is_coalesced)
{
    NEED_DEVICE();
    assert_clean(rdma_run(2, "stream", NULL));
}
