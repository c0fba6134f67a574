/* The library's side of a GPU heap, and its messages, on the emulated GPU. */
#include "listed.h"

#include <cuda.h>
#include <errno.h>
#include <shmemx.h>
#include <shmemx_cuda.h>
#include <stdlib.h>
#include <string.h>

#define HEAP (1 << 20)

static size_t number_from(const char *name, size_t fallback)
{
    return getenv(name) ? strtoul(getenv(name), NULL, 0) : fallback;
}

/* PE 1's call of CUDA that FAIL names fails, after SPARE uses. */
static void plant_error(void)
{
    if (getenv("FAIL") && shmem_my_pe() == 1)
        isomem_emulator_refuse(getenv("FAIL"), (unsigned)number_from("SPARE", 0));
}

static void finish(void)
{
    shmem_finalize();
    CHECK_EQUAL(isomem_emulator_objects(), 0);
}

static void start(void)
{
    shmem_init();
    plant_error();
    CHECK_EQUAL(shmemx_cuda_init(SHMEMX_CUDA_ANY_DEVICE, HEAP), 0);
}

/* Through GPU memory of the next PE, and from there into the host memory of the one before. */
static void pass_a_number(void)
{
    int me = shmem_my_pe(), npes = shmem_n_pes(), next = (me + 1) % npes;
    int *on_gpu = shmemx_cuda_malloc(sizeof me), *on_host = shmemx_cuda_malloc_host(sizeof me);
    CHECK(on_gpu && on_host && shmemx_cuda_ptr(on_gpu, me) == on_gpu);
    CHECK(shmemx_cuda_ptr(on_host, next) == shmem_ptr(on_host, next));
    CHECK(!shmemx_cuda_ptr(&me, next) && !shmemx_cuda_ptr(on_gpu, npes) && !shmem_ptr(on_gpu, me));
    shmemx_cuda_putmem(on_gpu, &me, sizeof me, next, NULL);
    shmemx_cuda_getmem(NULL, NULL, 0, next, NULL);
    shmemx_cuda_barrier(SHMEM_TEAM_WORLD, NULL);
    shmemx_cuda_putmem(on_host, on_gpu, sizeof me, (me + npes - 1) % npes, NULL);
    shmemx_cuda_barrier(SHMEM_TEAM_WORLD, NULL);
    shmemx_cuda_barrier(SHMEM_TEAM_SHARED, NULL);
    CHECK(!cuStreamSynchronize(NULL));
    CHECK_EQUAL(*on_host, me);
}

SCENARIO(twice)
{
    for (int i = 0; i < 2; i++) {
        start();
        pass_a_number();
        finish();
    }
}

LISTED_TEST(finalize_returns_everything_and_a_second_start_works)
{
    assert_clean(job_run(1, "twice", NULL));
    assert_clean(job_run(2, "twice", WORDS("EMULATED_GPU_COUNT=1")));
    assert_clean(job_run(3, "twice", NULL));
    assert_clean(job_run(9, "twice", NULL));
    assert_clean(job_run(3, "twice", WORDS("EMULATED_GPU_LINK=none")));
    assert_clean(job_run(4, "twice", WORDS("ISOMEM_NODE_SIZE=2")));
}

/* Every PE gets the same error, and goes on with its host heap. */
SCENARIO(refused)
{
    static int statuses[2];
    shmem_init();
    plant_error();
    int status = shmemx_cuda_init((int)number_from("DEVICE", (size_t)SHMEMX_CUDA_ANY_DEVICE),
                                  number_from("BYTES", HEAP));
    shmem_int_p(&statuses[shmem_my_pe()], status, 0);
    shmem_barrier_all();
    CHECK(status < 0 && (shmem_my_pe() || statuses[0] == statuses[1]));
    if (getenv("FAIL")) {
        CHECK_EQUAL(shmemx_cuda_init(SHMEMX_CUDA_ANY_DEVICE, HEAP), 0);
        pass_a_number();
    }
    finish();
}

static void assert_told(const struct process *process, const char *const *words)
{
    assert_words(process->err, words);
    if (count_text(process->err, "\n") != 1 || process->status)
        fail_msg("status %d, after:\n%s", process->status, process->err);
}

LISTED_TEST(no_device_and_no_memory)
{
    assert_told(job_run(2, "refused", WORDS("EMULATED_GPU_COUNT=0")),
                WORDS("finds no GPU", "CUDA_VISIBLE_DEVICES"));
    assert_told(job_run(2, "refused", WORDS("DEVICE=8")), WORDS("GPU 8 is out of range", "0 to 7"));
    assert_told(job_run(2, "refused", WORDS("BYTES=0x400000000")),
                WORDS("of its 8589934592 free", "lower heap_size"));
    assert_told(job_run(2, "refused", WORDS("BYTES=-1")), WORDS("more than can be addressed"));
}

SCENARIO(unmapped)
{
    start();
    int me = shmem_my_pe(), *number = shmemx_cuda_malloc(sizeof me);
    for (int pe = 0; pe < shmem_n_pes(); pe++)
        CHECK_EQUAL(shmemx_cuda_ptr(number, pe) != NULL, pe == me);
    pass_a_number();
    finish();
}

LISTED_TEST(the_proxy_serves_where_a_mapping_is_refused)
{
    assert_told(job_run(2, "unmapped", WORDS("EMULATED_GPU_LINK=hidden")),
                WORDS("PE 0: shmemx_cuda_init", "cannot reach GPU 1 of PE 1", "--gpu-bind=none"));
    assert_told(job_run(3, "unmapped", WORDS("FAIL=cuIpcOpenMemHandle", "SPARE=1")),
                WORDS("PE 1: shmemx_cuda_init", "cannot reach GPU 2 of PE 2", "use the proxy"));
    assert_told(job_run(2, "unmapped", WORDS("FAIL=cuDeviceCanAccessPeer")),
                WORDS("PE 1: shmemx_cuda_init", "cannot ask about the link", "use the proxy"));
}

LISTED_TEST(any_step_of_init_may_fail_on_one_pe_and_be_tried_again)
{
    for (const char *const *call = WORDS(
             "cuInit", "cuDeviceGet", "cuDevicePrimaryCtxRetain", "cuModuleLoad",
             "cuModuleGetFunction", "cuMemAlloc", "cuMemHostRegister", "cuMemHostGetDevicePointer",
             "cuMemsetD8", "cuCtxSynchronize", "cuIpcGetMemHandle", "cuDeviceGetUuid",
             "cuMemcpyHtoD", "cuStreamSynchronize", "cuModuleGetGlobal",
             "cuStreamCreateWithPriority", "cuEventCreate", "cuLaunchKernel");
         *call; call++) {
        char setting[64];
        snprintf(setting, sizeof setting, "FAIL=%s", *call);
        assert_told(job_run(2, "refused", WORDS(setting)),
                    WORDS("PE 1: shmemx_cuda_init", "an unknown error (CUDA error 999)"));
    }
    for (const char *const *link = WORDS("EMULATED_GPU_LINK=none", "ISOMEM_NODE_SIZE=1"); *link;
         link++)
        assert_told(job_run(2, "refused", WORDS(*link, "FAIL=cuMemHostRegister", "SPARE=1")),
                    WORDS("PE 1: shmemx_cuda_init", "cannot pin"));
}

SCENARIO(opened_twice)
{
    start();
    CHECK_EQUAL(shmemx_cuda_init(0, HEAP), -EBUSY);
    pass_a_number();
    finish();
}

SCENARIO(heap_full)
{
    start();
    char *half = shmemx_cuda_malloc(HEAP / 2 - 1), *rest = shmemx_cuda_malloc(HEAP / 2);
    CHECK(rest == half + HEAP / 2 && (uintptr_t)half % 256 == 0);
    CHECK(!shmemx_cuda_malloc(0) && !shmemx_cuda_malloc_host(0) && !shmemx_cuda_malloc(1));
    shmemx_cuda_free(half);
    shmemx_cuda_free(rest);
    shmemx_cuda_free(NULL);
    CHECK(shmemx_cuda_malloc(HEAP) == half);
    finish();
}

SCENARIO(pins_full)
{
    start();
    char *last = NULL;
    for (int i = 0; i < 256; i++)
        CHECK(last = shmemx_cuda_malloc_host(1));
    CHECK(!shmemx_cuda_malloc_host(1));
    shmemx_cuda_free(last);
    CHECK(!shmemx_cuda_ptr(last, 0) && shmemx_cuda_malloc_host(1) == last);
    finish();
}

SCENARIO(pin_fails)
{
    start();
    CHECK(!shmemx_cuda_malloc_host(1));
    pass_a_number();
    finish();
}

LISTED_TEST(a_refused_request_leaves_all_usable)
{
    assert_told(job_run(2, "opened_twice", NULL), WORDS("has a GPU heap already"));
    assert_told(job_run(2, "heap_full", NULL), WORDS("asked for 1 bytes", "GPU heap's 1048576"));
    assert_told(job_run(2, "pins_full", NULL), WORDS("256 such blocks"));
    assert_told(job_run(2, "pin_fails", WORDS("FAIL=cuMemHostRegister", "SPARE=2")),
                WORDS("PE 1: shmemx_cuda_malloc_host", "cannot pin"));
}

static void make_mistake(size_t number, uint64_t *word, uint64_t *pinned)
{
    static uint64_t global;
    switch (number) {
    case 0: shmemx_cuda_putmem(word, &global, 8, 2, NULL); break;
    case 1: shmemx_cuda_putmem(&global, word, 8, 0, NULL); break;
    case 2: shmemx_cuda_getmem(NULL, word, 8, 0, NULL); break;
    case 3: shmemx_cuda_getmem(word, pinned, 9, 0, NULL); break;
    case 4: shmemx_cuda_putmem(word, word, 8, 0, (void *)&global); break;
    case 5: shmemx_cuda_barrier(SHMEM_TEAM_WORLD, (void *)&global); break;
    case 6: shmemx_cuda_signal(word, 1, 5, 0, NULL); break;
    case 7: shmemx_cuda_signal(pinned, 1, SHMEM_SIGNAL_ADD, 0, NULL); break;
    case 8: shmemx_cuda_signal_wait_until(word, 0, 1, NULL); break;
    case 9: shmemx_cuda_signal_wait_until((void *)((char *)word + 1), SHMEM_CMP_EQ, 1, NULL); break;
    case 10: shmemx_cuda_notify_record(-1, NULL); break;
    case 11: shmemx_cuda_barrier(SHMEM_TEAM_INVALID, NULL); break;
    case 12: shmem_set_lock((long *)word); break;
    case 13: shmem_free(word); break;
    case 14: shmem_free(pinned); break;
    case 15: shmemx_cuda_free(word + 1); break;
    case 16: shmemx_cuda_malloc(24); break;
    case 17:
        shmemx_cuda_signal(word, 3, SHMEM_SIGNAL_SET, 1, NULL);
        shmemx_cuda_signal_wait_until(word, SHMEM_CMP_GE, 4, NULL);
        break;
    case 18:
        shmemx_cuda_notify_record(5, NULL);
        shmemx_cuda_notify_wait(5, 0, NULL);
        shmemx_cuda_notify_wait(5, 0.01, NULL);
        break;
    case 19: shmemx_cuda_barrier(SHMEM_TEAM_WORLD, NULL); break;
    case 20: shmem_putmem(word, &global, HEAP + 1, 0); break;
    case 21: shmem_uint64_atomic_inc((void *)((char *)word + 4), 0); break;
    case 22: shmemx_team_broadcast(SHMEM_TEAM_WORLD, word, &global, 8, 0, NULL); break;
    case 23: shmemx_team_send(SHMEM_TEAM_WORLD, word, 8, 0, 0, NULL); break;
    default: break;
    }
}

SCENARIO(mistake)
{
    start();
    uint64_t *word = shmemx_cuda_malloc(16), *pinned = shmemx_cuda_malloc_host(8);
    if (shmem_my_pe() == 1)
        make_mistake(number_from("MISTAKE", 0), word, pinned);
    CHECK(!cuStreamSynchronize(NULL));
    shmem_malloc(24);
    finish();
}

static struct process *mistake(int number, const char *setting)
{
    char text[32];
    snprintf(text, sizeof text, "MISTAKE=%d", number);
    return job_run(2, "mistake", WORDS(text, "ISOMEM_CUDA_TIMEOUT=0.05", setting));
}

SCENARIO(not_opened)
{
    shmem_init();
    shmemx_cuda_malloc(1);
}

SCENARIO(sizes_differ)
{
    shmem_init();
    shmemx_cuda_init(0, HEAP << shmem_my_pe());
}

LISTED_TEST(mistakes_are_named)
{
    assert_reported(job_run(1, "not_opened", NULL), "call shmemx_cuda_init first");
    assert_reported(job_run(2, "sizes_differ", NULL), "of 1048576 bytes", "of 2097152 bytes");
    assert_reported(mistake(0, NULL), "PE 1: shmemx_cuda_putmem: PE 2 is out of range");
    assert_reported(mistake(1, NULL), "not symmetric memory that the GPU reaches");
    assert_reported(mistake(2, NULL), "shmemx_cuda_getmem: dest is a null pointer");
    assert_reported(mistake(3, NULL), "(9 bytes)", "runs past its end");
    assert_reported(mistake(4, NULL), "CUDA refuses the copy");
    assert_reported(mistake(5, NULL), "shmemx_cuda_barrier", "the stream belongs");
    assert_reported(mistake(6, NULL), "5 is not a signal operator");
    assert_reported(mistake(7, NULL), "no atomics", "SHMEM_SIGNAL_SET");
    assert_reported(mistake(8, NULL), "0 is not a comparison");
    assert_reported(mistake(9, NULL), "not aligned");
    assert_reported(mistake(10, NULL), "notify -1 is out of range");
    assert_reported(mistake(11, NULL), "the team is the invalid one");
    assert_reported(mistake(12, NULL), "shmem_set_lock", "it is GPU memory");
    assert_reported(mistake(20, NULL), "shmem_putmem: dest 0x", "runs past its end");
    assert_reported(mistake(21, NULL), "shmem_uint64_atomic_inc", "not aligned");
    assert_reported(mistake(22, NULL), "shmemx_team_broadcast: dest 0x", "is GPU memory");
    assert_reported(mistake(23, NULL), "shmemx_team_send: source 0x", "is GPU memory");
    assert_reported(mistake(13, NULL), "free it with shmemx_cuda_free");
    assert_reported(mistake(14, NULL), "free it with shmemx_cuda_free");
    assert_reported(mistake(15, NULL), "is not the start of a block");
    assert_reported(mistake(16, NULL), "shmemx_cuda_malloc of 24 bytes",
                    "shmem_malloc of 24 bytes");
}

LISTED_TEST(waits_on_a_stream_time_out)
{
    assert_reported(mistake(17, NULL), "PE 1: shmemx_cuda_signal_wait_until", ">= 4; it is 3");
    assert_reported(mistake(18, NULL), "shmemx_cuda_notify_wait", "a record of notify 5");
    assert_reported(mistake(19, NULL), "shmemx_cuda_barrier", "waiting for PE 0");
}

SCENARIO(adds)
{
    start();
    uint64_t zero = 0, *word = shmemx_cuda_malloc(sizeof zero);
    shmemx_cuda_putmem(word, &zero, sizeof zero, shmem_my_pe(), NULL);
    shmemx_cuda_barrier(SHMEM_TEAM_WORLD, NULL);
    shmemx_cuda_signal(word, 1, SHMEM_SIGNAL_ADD, 0, NULL);
    shmemx_cuda_barrier(SHMEM_TEAM_WORLD, NULL);
    shmemx_cuda_getmem(&zero, word, sizeof zero, 0, NULL);
    CHECK(!cuStreamSynchronize(NULL));
    CHECK_EQUAL(zero, shmem_n_pes());
    finish();
}

LISTED_TEST(atomics_cross_any_link)
{
    for (const char *const *link =
             WORDS("EMULATED_GPU_LINK=pcie", "EMULATED_GPU_LINK=none", "ISOMEM_NODE_SIZE=2");
         *link; link++)
        assert_clean(job_run(3, "adds", WORDS(*link)));
}

SCENARIO(machines)
{
    start();
    int me = shmem_my_pe(), *number = shmemx_cuda_malloc(sizeof me);
    shmemx_cuda_team_t team = shmemx_cuda_team(SHMEM_TEAM_SHARED);
    CHECK(team.start == me / 2 * 2 && team.stride == 1 && team.size == 2);
    CHECK(shmemx_cuda_ptr(number, me ^ 1) && !shmemx_cuda_ptr(number, me ^ 2));
    finish();
}

LISTED_TEST(a_gpu_maps_only_its_own_machine)
{
    assert_clean(job_run(4, "machines", WORDS("ISOMEM_NODE_SIZE=2")));
}
