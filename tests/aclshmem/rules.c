/* Each rule of the engines' calls, when broken, ends the job with one message. */
#include "listed.h"

#include <aclshmem.h>

#define NO_CQE ACLSHMEMX_UDMA_OP_CONFIG_NO_CQE
#define CQE ACLSHMEMX_UDMA_OP_CONFIG_DEFAULT
#define CONFIG(...) ((aclshmemx_udma_op_config_t){__VA_ARGS__})
#define DEFER ((aclshmemx_defer_t){&batch})
#define SUBMIT ((aclshmemx_submit_t){&batch})

static int *data;
static uint64_t word;
static aclshmemx_submit_state_t batch;

struct mistake {
    const char *name;
    const char *const *words;
    struct mistake *next;
};

static struct mistake *mistakes;

/* PE 1 makes the mistake. */
static void start(data_op_engine_type_t engines)
{
    aclshmemx_init_attr_t attr = {.local_mem_size = 1 << 20,
                                  .option_attr.data_op_engine_type = engines};
    CHECK(!aclshmemx_set_qp_num(ACLSHMEM_DATA_OP_UDMA, 2));
    CHECK(!aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attr));
    data = aclshmem_malloc(1024);
    if (aclshmem_my_pe() == 0)
        aclshmem_barrier_all();
}

#define MISTAKE_WITH(engines, name, statements, ...)                                               \
    SCENARIO(name)                                                                                 \
    {                                                                                              \
        start(engines);                                                                            \
        statements;                                                                                \
        aclshmem_global_exit(0);                                                                   \
    }                                                                                              \
    __attribute__((constructor)) static void list_##name(void)                                     \
    {                                                                                              \
        static const char *const words[] = {"PE 1: ", __VA_ARGS__, NULL};                          \
        static struct mistake mistake = {#name, words, NULL};                                      \
        mistake.next = mistakes;                                                                   \
        mistakes = &mistake;                                                                       \
    }
#define MISTAKE(...) MISTAKE_WITH(ACLSHMEM_DATA_OP_SDMA | ACLSHMEM_DATA_OP_UDMA, __VA_ARGS__)

static void defer(int count, uint32_t ub_size)
{
    for (int i = 0; i < count; i++)
        aclshmemx_udma_put_nbi(data, data + 1, 1024, ub_size, 1, 0, 0, NO_CQE, DEFER);
}

static void release(void *block) { aclshmem_free(block); }

static void give_up(__attribute__((unused)) void *unused)
{
    if (shmemx_block_index() == 2)
        aclshmem_kernel_abort("%d%% of %s\n", 5, "the data");
    aclshmem_barrier_all();
}

/* clang-format off */
MISTAKE_WITH(0, sdma_not_chosen, aclshmemx_sdma_quiet(0, 64, 0),
             "aclshmemx_sdma_quiet", "add ACLSHMEM_DATA_OP_SDMA")
MISTAKE_WITH(ACLSHMEM_DATA_OP_SDMA, udma_not_chosen, aclshmemx_udma_atomic_inc(data, 0),
             "aclshmemx_udma_atomic_inc", "add ACLSHMEM_DATA_OP_UDMA")

MISTAKE(sdma_qp, aclshmemx_sdma_qp_put_nbi(data, data, 0, 64, 1, 0, 1, 0),
        "aclshmemx_sdma_qp_put_nbi", "QP 1", "0 to 0")
MISTAKE(negative_qp, aclshmemx_sdma_qp_notify_record(0, 64, -1, 0), "QP -1")
MISTAKE(notify_qp, aclshmemx_sdma_get_notify(5), "aclshmemx_sdma_get_notify", "QP 5")
MISTAKE(udma_qp, aclshmemx_udma_qp_quiet(0, 2), "aclshmemx_udma_qp_quiet", "QP 2", "0 to 1")
MISTAKE(put_pe, aclshmemx_mte_put_nbi(data, data, 0, 64, 1, 2, 0), "aclshmemx_mte_put_nbi", "PE 2")
MISTAKE(quiet_pe, aclshmemx_udma_quiet(-1), "aclshmemx_udma_quiet", "PE -1")
MISTAKE(typed_pe, aclshmem_p(data, 1, 7), "aclshmem_int_p", "PE 7")
MISTAKE(private_source, int local = 0; aclshmemx_sdma_get_nbi(data, &local, 0, 64, 1, 0, 0),
        "aclshmemx_sdma_get_nbi", "source", "symmetric")
MISTAKE(private_signal, uint64_t local; aclshmemx_udma_put_signal_nbi(data, data, 1, &local, 1, 0),
        "aclshmemx_udma_put_signal_nbi", "signal", "symmetric")
MISTAKE(past_the_heap, aclshmemx_sdma_put_nbi(data, data, 0, 64, 1 << 20, 0, 0), "4194304 bytes")

MISTAKE(buf_alignment, aclshmemx_sdma_put_nbi(data, data, 1000, 64, 1, 0, 0), "1000", "64 bytes")
MISTAKE(quiet_alignment, aclshmemx_sdma_qp_quiet(8, 64, 0, 0), "aclshmemx_sdma_qp_quiet", "at 8 ")
MISTAKE(buf_size, aclshmemx_udma_get_nbi(data, data, 0, 63, 1, 0, 0), "63 bytes", "give 64")
MISTAKE(notify_size, aclshmemx_sdma_notify_record(0, -1, 0), "ub_size is -1")
MISTAKE(mte_size, aclshmemx_mte_get_nbi(data, data, 0, 3, 1, 0, 0), "3 bytes", "give 4")
MISTAKE(too_long, aclshmemx_sdma_put_nbi(data, data, 0, 64, 1 << 30, 0, 0),
        "1073741824 elements of 4 bytes", "4294967295")
MISTAKE(negative_count, aclshmemx_udma_put_signal_nbi(data, data, -1, &word, 1, 0), "-1 elements")

MISTAKE(cqe, aclshmemx_udma_put_nbi(data, data, 0, 64, 1, 0, 0, CONFIG(.cqe = 2)), "cqe is 2")
MISTAKE(se, aclshmemx_udma_atomic_inc(data, 0, CONFIG(.cqe = 1, .se = 1)), "se is 1", "reserved")
MISTAKE(fence, aclshmemx_udma_get_nbi(data, data, 0, 64, 1, 0, 0, CONFIG(.fence = 2)), "fence is 2")
MISTAKE(odr, aclshmemx_udma_put_signal_nbi(data, data, 1, &word, 1, 0, CONFIG(.odr = 8)),
        "odr is 8", "0 to 7")
MISTAKE(atomic_cqe, (void)aclshmemx_udma_atomic_fetch_add(data, 1, 0, NO_CQE),
        "aclshmemx_udma_atomic_fetch_add", "needs cqe 1")

MISTAKE(defer_cqe, aclshmemx_udma_put_nbi(data, data, 0, 64, 1, 0, 0, CQE, DEFER),
        "deferred call needs cqe 0")
MISTAKE(submit_cqe, aclshmemx_udma_put_nbi(data, data, 0, 64, 1, 0, 0, NO_CQE, SUBMIT),
        "submit needs cqe 1")
MISTAKE(no_state, aclshmemx_udma_put_nbi(data, data, 0, 64, 1, 0, 0, CQE, (aclshmemx_submit_t){0}),
        "state is a null pointer")
MISTAKE(batch_operation, defer(1, 128);
        aclshmemx_udma_get_nbi(data, data, 1024, 128, 1, 0, 0, CQE, SUBMIT), "puts and gets")
MISTAKE(batch_pe, defer(1, 128);
        aclshmemx_udma_put_nbi(data, data, 1024, 128, 1, 1, 0, CQE, SUBMIT), "batch for PE 0")
MISTAKE(batch_qp, defer(1, 128);
        aclshmemx_udma_qp_put_nbi(data, data, 1024, 128, 1, 0, 1, 0, NO_CQE, DEFER), "on QP 1")
MISTAKE(batch_buf, defer(1, 128);
        aclshmemx_udma_put_nbi(data, data, 2048, 128, 1, 0, 0, CQE, SUBMIT), "2048", "1024")
MISTAKE(batch_sync_id, defer(1, 128);
        aclshmemx_udma_put_nbi(data, data, 1024, 128, 1, 0, 3, CQE, SUBMIT), "sync_id is 3")
MISTAKE(batch_room, defer(3, 128), "128 bytes", "batch of 3 needs 192")
MISTAKE(batch_length, defer(32768, 1 << 30), "entry 32768", "32767")
MISTAKE(batch_address, int local; defer(2, 256);
        aclshmemx_udma_put_nbi(&local, data, 1024, 256, 1, 0, 0, NO_CQE, DEFER), "symmetric")
MISTAKE(batch_past_the_heap, defer(2, 256);
        aclshmemx_udma_put_nbi(data + (1 << 18) - 8, data, 1024, 256, 9, 0, 0, NO_CQE, DEFER),
        "36 bytes")
MISTAKE(batch_null, defer(2, 256);
        aclshmemx_udma_put_nbi(data, (int *)NULL, 1024, 256, 1, 0, 0, NO_CQE, DEFER), "null")

MISTAKE(frame, SHMEMI_PROF_START(ACLSHMEM_CYCLE_PROF_FRAME_CNT), "SHMEMI_PROF_START", "frame 64")
MISTAKE(end_without_start, SHMEMI_PROF_END(2), "SHMEMI_PROF_END", "frame 2")
MISTAKE(prof_block, aclshmemx_prof_take(-1, 0), "block -1")
MISTAKE(null_notify, aclrtWaitAndResetNotify(NULL, NULL, 0), "aclrtWaitAndResetNotify", "null")
MISTAKE(free_in_kernel, shmemx_launch(NULL, 1, release, data, 0), "aclshmem_free", "host code")
MISTAKE(side, aclshmemx_malloc(8, (aclshmemx_mem_side_t)2), "side is 2", "HOST_SIDE")
MISTAKE(kernel_abort, shmemx_launch(NULL, 3, give_up, NULL, 0), "block 2: 5% of the data")
MISTAKE(inner_kernel_abort, aclshmemi_kernel_abort("no room"), "kernel_abort", "no room")
/* clang-format on */

LISTED_TEST(each_broken_rule_is_named)
{
    for (const struct mistake *mistake = mistakes; mistake; mistake = mistake->next) {
        print_message("%s\n", mistake->name);
        assert_reported_words(job_run(2, mistake->name, NULL), mistake->words);
    }
}

SCENARIO(before_init) { aclshmemx_sdma_quiet(0, 64, 0); }

SCENARIO(after_finalize)
{
    CHECK(!aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &(aclshmemx_init_attr_t){0}));
    aclshmem_finalize();
    aclshmemx_mte_put_nbi(&word, &word, 0, 64, 1, 0, 0);
}

SCENARIO(other_init)
{
    shmem_init();
    aclshmem_barrier_all();
    aclshmemx_udma_quiet(0);
}

LISTED_TEST(the_engines_need_an_instance_of_theirs)
{
    assert_reported(job_run(1, "before_init", NULL), "aclshmemx_sdma_quiet", "before init");
    assert_reported(job_run(1, "after_finalize", NULL), "aclshmemx_mte_put_nbi", "after finalize");
    assert_reported(job_run(1, "other_init", NULL), "aclshmemx_udma_quiet", "aclshmemx_init_attr");
}
