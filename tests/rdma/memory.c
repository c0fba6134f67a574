/* Registration follows the heap, and what cannot be pinned goes by messages. */
#include "jobs.h"

#include <errno.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static int other(void) { return 1 - shmem_my_pe(); }

/* Puts and gets a slice of each region, from the heap too, so that a stale key or cached
 * registration would show on either side. */
static void check_both_ways(char *block, size_t bytes, int value)
{
    static char own[32 * KIB];
    size_t slice = bytes / 4 < sizeof own ? bytes / 4 : sizeof own;
    int mine = value + shmem_my_pe(), theirs = value + other();
    for (size_t at = 0; at + 3 * slice <= bytes; at += REGION)
        memset(block + at, mine, slice);
    shmem_barrier_all();
    for (size_t at = 0; at + 3 * slice <= bytes; at += REGION) {
        shmem_putmem_nbi(block + at + slice, block + at, slice, other());
        shmem_getmem_nbi(block + at + 2 * slice, block + at, slice, other());
        shmem_getmem(own, block + at, slice, other());
        CHECK(is_filled(own, slice, theirs));
    }
    shmem_barrier_all();
    for (size_t at = 0; at + 3 * slice <= bytes; at += REGION)
        CHECK(is_filled(block + at + slice, 2 * slice, theirs));
}

/* The pages of a freed block stay, or go with a sparse block in its place, or go after a while. */
SCENARIO(reallocate)
{
    shmem_init();
    for (int round = 0; round < 5; round++) {
        char *block = shmem_malloc(64 * MIB);
        check_both_ways(block, 64 * MIB, 2 * round + 1);
        shmem_free(block);
        if (round % 2)
            shmem_free(shmem_malloc_with_hints(64 * MIB, SHMEMX_MALLOC_SPARSE));
        for (int tries = 0; round == 2 && has_device() && shmemx_heap_usage().committed > REGION;
             usleep(10000))
            CHECK(++tries < 2000);
    }
    shmem_finalize();
}

LISTED_TEST(short_a_block_that_is_allocated_again_has_fresh_contents)
{
    assert_clean(rdma_run(2, "reallocate", NULL));
}

struct block {
    char *start;
    size_t bytes;
};

/* Both PEs draw the same numbers, but only one of them discards. */
static void change(struct block *block, int step)
{
    static const size_t largest[] = {4 * KIB, 300 * KIB, 5 * MIB};
    size_t bytes = 64 + draw(largest[draw(3)]);
    if (!block->start) {
        *block = (struct block){shmem_malloc_with_hints(bytes, draw(3) ? 0 : SHMEMX_MALLOC_SPARSE),
                                bytes};
        return;
    }
    switch (draw(3)) {
    case 0: *block = (struct block){shmem_realloc(block->start, bytes), bytes}; break;
    case 1:
        shmem_free(block->start);
        block->start = NULL;
        break;
    default:
        if (shmem_my_pe() == step % 2)
            CHECK(!shmemx_heap_discard(block->start, block->bytes) &&
                  is_filled(block->start, block->bytes, 0));
    }
}

SCENARIO(churn)
{
    struct block blocks[5] = {0};
    shmem_init();
    for (int step = 0; step < 60; step++) {
        change(&blocks[draw(5)], step);
        for (int i = 0; i < 5; i++)
            if (blocks[i].start)
                check_both_ways(blocks[i].start, blocks[i].bytes, 2 * step + i);
    }
    shmem_finalize();
}

LISTED_TEST(keys_stay_right_while_blocks_come_and_go) { assert_clean(rdma_run(2, "churn", NULL)); }

/* PE 0 moves data between PE 1's heap and another machine, and PE 1 replaces the pages. */
SCENARIO(buffer_of_neighbour)
{
    shmem_init();
    int me = shmem_my_pe();
    size_t bytes = 64 * KIB;
    char *block = shmem_malloc(2 * bytes), *neighbours = shmem_ptr(block, 1);
    for (int value = 1; value <= 2; value++) {
        CHECK(!shmemx_heap_discard(block, 2 * bytes));
        memset(block + (me == 1 ? 0 : bytes), 10 * me + value, bytes);
        shmem_barrier_all();
        if (me == 0) {
            shmem_putmem(block, neighbours, bytes, 2);
            shmem_getmem(neighbours + bytes, block + bytes, bytes, 2);
        }
        shmem_barrier_all();
        CHECK(me != 2 || is_filled(block, bytes, 10 + value));
        CHECK(me != 1 || is_filled(block + bytes, bytes, 20 + value));
    }
    shmem_finalize();
}

LISTED_TEST(a_buffer_in_the_heap_of_a_neighbour_follows_its_discard)
{
    struct process *job = job_run(3, "buffer_of_neighbour",
                                  WORDS("ISOMEM_NODE_SIZE=2", "ISOMEM_RDMA=on", "SHMEM_DEBUG=1",
                                        text_of("ISOMEM_TEST_EMULATE_RDMA=%d", !has_device())));
    assert_int_equal(job->status, 0);
    assert_contains(job->err, "by messages: the local buffer is in another PE's heap");
}

static size_t committed(void) { return shmemx_heap_usage().committed; }

SCENARIO(pages)
{
    shmem_init();
    char *sparse = shmem_malloc_with_hints(64 * MIB, SHMEMX_MALLOC_SPARSE);
    char *dense = shmem_malloc(64 * MIB);
    shmem_char_p(sparse + 32 * MIB, 1, other());
    shmem_barrier_all();
    CHECK(committed() < MIB);
    shmem_barrier_all();
    shmem_char_p(dense + 32 * MIB, 1, other());
    shmem_barrier_all();
    CHECK(committed() >= REGION && committed() < 2 * REGION);
    memset(dense, 1, 8 * MIB);
    CHECK(!shmemx_heap_discard(dense, 64 * MIB));
    CHECK(committed() >= REGION && committed() < 2 * REGION && !dense[32 * MIB]);
    shmem_barrier_all();
    shmem_char_p(dense + 32 * MIB, 2, other());
    char *constant = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(!mprotect(memset(constant, 3, MIB), MIB, PROT_READ));
    shmem_putmem(dense, constant, MIB, other());
    shmem_putmem(dense + MIB, constant, 4 * KIB, other());
    shmem_barrier_all();
    CHECK(dense[32 * MIB] == 2 && is_filled(dense, MIB + 4 * KIB, 3));
    shmem_finalize();
}

LISTED_TEST(only_what_peers_use_is_pinned_and_debug_says_which_path)
{
    struct process *job = rdma_run(2, "pages", "SHMEM_DEBUG=1");
    assert_int_equal(job->status, 0);
    assert_contains(job->err, "puts and gets go by RDMA", "by messages: the object is sparse");
    assert_string_equal(job->out, "");
}

/* As an ordinary user, under `ulimit -l`. */
SCENARIO(limited)
{
    const char *kib = getenv("LOCKED_KIB");
    CHECK(kib);
    rlim_t limit = strtoul(kib, NULL, 10) * KIB;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct capabilities[2];
    CHECK(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit, limit}) &&
          !syscall(SYS_capget, &header, capabilities));
    capabilities->effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
    CHECK(!syscall(SYS_capset, &header, capabilities));
    /* The guest shortens these queues, which here is for us to do. */
    unsetenv("UCX_RC_VERBS_RX_QUEUE_LEN");
    unsetenv("UCX_UD_VERBS_RX_QUEUE_LEN");
    unsetenv("UCX_RC_VERBS_TX_BUFS_GROW");

    shmem_init();
    char *block = shmem_malloc(64 * MIB), *own = malloc(48 * MIB);
    check_both_ways(block, 64 * MIB, 1);
    shmem_barrier_all();
    /* Together these buffers exceed the limit, and the last one exceeds its own share. */
    for (size_t at = 0; at < 48 * MIB && shmem_my_pe() == 0; at += MIB)
        shmem_putmem(block, memset(own + at, 5, MIB), MIB - 8 * KIB, 1);
    if (shmem_my_pe() == 0)
        shmem_putmem(block + MIB - 8 * KIB, own, 8 * MIB, 1);
    shmem_barrier_all();
    CHECK(shmem_my_pe() == 0 || is_filled(block, 8 * MIB, 5));
    free(own);
    shmem_finalize();
}

LISTED_TEST(short_a_heap_beyond_the_locked_limit_is_still_right)
{
    NEED_DEVICE();
    struct process *job = rdma_run(2, "limited", "LOCKED_KIB=32768");
    assert_clean(job);
    assert_string_equal(job->out, "");
}

LISTED_TEST(a_limit_too_low_for_ucx_is_named_once)
{
    NEED_DEVICE();
    struct process *job = rdma_run(2, "limited", "LOCKED_KIB=8192");
    assert_reported(job, "ulimit -l", "8192");
    assert_string_equal(job->out, "");
    job = job_run(2, "limited", WORDS("ISOMEM_NODE_SIZE=1", "LOCKED_KIB=8192"));
    assert_int_equal(job->status, 0);
    assert_contains(job->err, "using TCP", "ulimit -l", "8192");
    assert_int_equal(count_text(job->err, "\n") + count_text(job->out, "\n"), 1);
}

LISTED_TEST(rdma_that_is_demanded_and_missing_is_reported)
{
    assert_reported(
        job_run(2, "pages",
                WORDS("ISOMEM_NODE_SIZE=1", "ISOMEM_RDMA=on", "UCX_TLS=tcp", "UCX_NET_DEVICES=lo")),
        "ISOMEM_RDMA is on, but");
}

static long pinned_kib(void)
{
    char line[128];
    long kib = -1;
    FILE *status = fopen("/proc/self/status", "re");
    CHECK(status);
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, "VmPin:", 6))
            kib = strtol(line + 6, NULL, 10);
    fclose(status);
    return kib;
}

/* PE 1 dies while PE 0 reads from it, and PE 0 then takes the buffer away. */
SCENARIO(peer_dies)
{
    static long is_warm;
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS}));
    char *block = shmem_malloc(4 * MIB);
    if (shmem_my_pe() == 1) {
        shmem_long_wait_until(&is_warm, SHMEM_CMP_EQ, 1);
        raise(SIGKILL);
    }
    char *own = mmap(NULL, 4 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    shmem_getmem(own, block, 4 * MIB, 1);
    shmem_long_atomic_set(&is_warm, 1, 1);
    while (!shmemx_instance_status()) {
        shmem_getmem_nbi(own, block, 2 * MIB, 1);
        shmem_putmem(block + 2 * MIB, own + 2 * MIB, 2 * MIB, 1);
    }
    shmem_quiet();
    CHECK(!munmap(own, 4 * MIB) && shmemx_instance_status() == -ESRCH);
    shmemx_instance_abort();
    printf("survived, with %ld KiB pinned\n", pinned_kib());
}

LISTED_TEST(a_lost_peer_fails_transfers_and_leaves_nothing_pinned)
{
    assert_string_equal(rdma_run(2, "peer_dies", NULL)->out, "survived, with 0 KiB pinned\n");
}
