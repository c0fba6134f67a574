/* Starting and stopping, and the calls that return their errors. */
#include "listed.h"

#include <aclshmem.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define SDMA ACLSHMEM_DATA_OP_SDMA
#define UDMA ACLSHMEM_DATA_OP_UDMA
#define DEFAULT ACLSHMEMX_INIT_WITH_DEFAULT
#define UNIQUEID ACLSHMEMX_INIT_WITH_UNIQUEID

static int number(const char *name)
{
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 0) : 0;
}

static aclshmemx_init_attr_t attr_for(int pe, int npes, const char *address)
{
    aclshmemx_init_attr_t attr = {pe, npes, .local_mem_size = 1 << 20,
                                  .option_attr.data_op_engine_type = SDMA};
    snprintf(attr.ip_port, sizeof attr.ip_port, "%s", address ? address : "");
    return attr;
}

/* Every PE gets a number from the next one, through SDMA. */
static void exchange(int base)
{
    int me = aclshmem_my_pe(), next = (me + 1) % aclshmem_n_pes(), got = 0;
    int *own = aclshmem_malloc(sizeof *own);
    *own = base + me;
    aclshmem_barrier_all();
    aclshmemx_sdma_get_nbi(&got, own, 0, 64, 1, next, EVENT_ID0);
    aclshmemx_sdma_quiet(0, 64, EVENT_ID0);
    CHECK_EQUAL(got, base + next);
    aclshmem_free(own);
}

SCENARIO(by_hand)
{
    aclshmemx_init_attr_t attr = attr_for(number("PE"), 2, getenv("ADDRESS"));
    attr.local_mem_size += number("MORE_HEAP");
    attr.option_attr.data_op_engine_type |= number("MORE_ENGINES");
    attr.option_attr.init_timeout = number("TIMEOUT");
    attr.option_attr.link_timeout = 30;
    CHECK(!aclshmemx_set_qp_num(SDMA, 1 + number("MORE_SDMA")));
    CHECK(!aclshmemx_set_qp_num(UDMA, 1 + number("MORE_UDMA")));
    if (aclshmemx_init_attr(number("BY_ID") || !getenv("ADDRESS") ? UNIQUEID : DEFAULT, &attr))
        exit(3);
    exchange(10);
    CHECK(!aclshmem_finalize());
}

static struct process *pe_start(const char *pe, const char *variable, const char *address,
                                const char *extra)
{
    char where[128];
    snprintf(where, sizeof where, "%s=%s", variable, address);
    return process_start(WORDS(self_path(), "by_hand"), WORDS(pe, where, extra));
}

LISTED_TEST(processes_meet_at_an_address_or_a_session_in_any_order)
{
    for (const char *const *name = WORDS("ADDRESS", "SHMEM_UID_SESSION_ID"); *name; name++) {
        const char *address = free_address() + (**name == 'S' ? strlen("tcp://") : 0);
        struct process *second = pe_start("PE=1", *name, address, NULL);
        usleep(20000);
        assert_clean(process_finish(pe_start("PE=0", *name, address, NULL)));
        assert_clean(process_finish(second));
    }
}

LISTED_TEST(the_session_may_equal_the_meeting_address)
{
    const char *address = free_address();
    const char *session = text_of("SHMEM_UID_SESSION_ID=%s", address + strlen("tcp://"));
    for (const char *const *how = WORDS("BY_ID=0", "BY_ID=1"); *how; how++) {
        struct process *pes[2];
        for (int pe = 0; pe < 2; pe++)
            pes[pe] = process_start(
                WORDS(self_path(), "by_hand"),
                WORDS(text_of("PE=%d", pe), text_of("ADDRESS=%s", address), session, *how));
        for (int pe = 0; pe < 2; pe++)
            assert_clean(process_finish(pes[pe]));
    }
}

static void assert_refused(const char *difference, const char *const *words)
{
    const char *address = free_address();
    struct process *pes[] = {pe_start("PE=0", "ADDRESS", address, NULL),
                             pe_start("PE=1", "ADDRESS", address, difference)};
    for (int pe = 0; pe < 2; pe++) {
        assert_int_equal(process_finish(pes[pe])->status, 3);
        assert_reported_words(pes[pe], words);
    }
}

LISTED_TEST(pes_that_disagree_all_get_an_error)
{
    assert_refused("MORE_SDMA=4", WORDS("SDMA QPs is 1 on PE 0 but 5 on PE 1"));
    assert_refused("MORE_UDMA=1", WORDS("UDMA QPs is 1 on PE 0 but 2 on PE 1"));
    assert_refused("MORE_ENGINES=8", WORDS("data_op_engine_type", "3 on PE 0 but 11 on PE 1"));
    assert_refused("MORE_HEAP=1", WORDS("1048576", "1048577"));
}

LISTED_TEST(a_peer_that_never_comes_runs_into_the_timeout)
{
    struct process *alone =
        process_finish(pe_start("PE=0", "ADDRESS", free_address(), "TIMEOUT=1"));
    assert_int_equal(alone->status, 3);
    assert_reported(alone, "aclshmemx_init_attr", "did not come in time (PE 1)");
}

SCENARIO(roce)
{
    aclshmemx_init_attr_t attr = {.option_attr.data_op_engine_type = ACLSHMEM_DATA_OP_ROCE};
    CHECK(aclshmemx_init_attr(DEFAULT, &attr) < 0);
    attr.option_attr.data_op_engine_type = UDMA;
    CHECK(!aclshmemx_init_attr(DEFAULT, &attr) && !aclshmem_finalize());
}

/* Either the plugin is missing, or UCX is left with no transport. */
LISTED_TEST(an_engine_that_cannot_be_had_fails_init_and_another_can_be_tried)
{
    struct process *process =
        process_run(WORDS(self_path(), "roce"), WORDS("ISOMEM_NETWORK=ucx", "UCX_TLS=missing"));
    assert_contains(process->err, "aclshmemx_init_attr");
    assert_non_null(strcasestr(process->err, "ucx"));
    assert_int_equal(process->status, 0);
}

/* The launcher's instance carries an id to a second one, in which the PEs are reversed. A third
 * holds each process alone. */
SCENARIO(instances)
{
    static aclshmemx_uniqueid_t id;
    aclshmemx_init_attr_t attr = attr_for(0, 0, NULL);
    CHECK(!aclshmemx_init_attr(DEFAULT, &attr));
    shmemx_instance_t instances[3] = {shmemx_instance_current()};
    int me = aclshmem_my_pe(), npes = aclshmem_n_pes(), numbers[] = {me, npes - 1 - me, 0};
    aclshmemx_uniqueid_t ids[2];
    CHECK(!aclshmemx_get_uniqueid(&id) && !aclshmemx_get_uniqueid(&ids[1]));
    aclshmem_barrier_all();
    aclshmem_getmem(&ids[0], &id, sizeof id, 0);
    for (int i = 1; i < 3; i++) {
        attr = attr_for(numbers[i], i == 1 ? npes : 1, NULL);
        attr.unique_id = &ids[i - 1];
        CHECK(!aclshmemx_init_attr(UNIQUEID, &attr));
        instances[i] = shmemx_instance_current();
    }
    for (int i = 0; i < 3; i++) {
        shmemx_instance_use(instances[i]);
        CHECK_EQUAL(aclshmem_my_pe(), numbers[i]);
        exchange(100 * i);
        CHECK_EQUAL(aclshmemx_set_qp_num(SDMA, 2), -EBUSY);
        CHECK(!aclshmem_finalize());
    }
    CHECK(!aclshmemx_set_qp_num(SDMA, 2));
}

LISTED_TEST(a_process_holds_several_instances_and_each_freezes_the_counts)
{
    struct process *job = job_run(3, "instances", NULL);
    assert_int_equal(job->status, 0);
    assert_int_equal(count_text(job->err, "frozen"), 9);
}

SCENARIO(forked)
{
    aclshmemx_init_attr_t attr = attr_for(0, 0, NULL);
    CHECK(!aclshmemx_init_attr(DEFAULT, &attr));
    pid_t child = fork();
    if (!child)
        _exit(aclshmemx_set_qp_num(SDMA, 2) != 0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(!aclshmem_finalize());
}

LISTED_TEST(a_forked_child_may_set_the_counts) { assert_clean(job_run(1, "forked", NULL)); }

/* A count outlasts an init that fails, but not the last finalize. */
SCENARIO(counts_reset)
{
    aclshmemx_init_attr_t bad = attr_for(0, 1, "tcp://nowhere"), attr = attr_for(0, 0, NULL);
    CHECK(!aclshmemx_set_qp_num(SDMA, 4));
    CHECK_EQUAL(aclshmemx_init_attr(DEFAULT, &bad), -EINVAL);
    CHECK(!aclshmemx_init_attr(DEFAULT, &attr));
    aclshmemx_sdma_qp_quiet(0, 64, 3, EVENT_ID0);
    CHECK(!aclshmem_finalize() && !aclshmemx_init_attr(DEFAULT, &attr));
    aclshmemx_sdma_qp_quiet(0, 64, 1, EVENT_ID0);
}

LISTED_TEST(the_last_finalize_resets_the_counts)
{
    struct process *process = process_run(WORDS(self_path(), "counts_reset"), NULL);
    assert_int_not_equal(process->status, 0);
    assert_contains(process->err, "port is missing", "QP 1 is out of range; SDMA has QPs 0 to 0");
}

static void *start_and_stop(void *unused)
{
    for (int i = 0; i < 10; i++) {
        int status = aclshmemx_set_qp_num(SDMA, 2);
        CHECK(!status || status == -EBUSY);
        aclshmemx_uniqueid_t id;
        aclshmemx_init_attr_t attr = attr_for(0, 1, NULL);
        attr.unique_id = &id;
        CHECK(!aclshmemx_get_uniqueid(&id) && !aclshmemx_init_attr(UNIQUEID, &attr));
        exchange(i);
        CHECK(!aclshmem_finalize());
    }
    return unused;
}

SCENARIO(threads)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        CHECK(!pthread_create(&threads[i], NULL, start_and_stop, NULL));
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    CHECK(!aclshmemx_set_qp_num(SDMA, 2));
}

LISTED_TEST(threads_set_counts_start_and_stop_side_by_side)
{
    struct process *process = process_run(WORDS(self_path(), "threads"), NULL);
    if (process->status)
        fail_msg("%s", process->err);
}

static int init_with(aclshmemx_init_attr_t attr) { return aclshmemx_init_attr(DEFAULT, &attr); }

SCENARIO(bad_arguments)
{
    CHECK_EQUAL(aclshmemx_set_qp_num(SDMA, 0), -EINVAL);
    CHECK_EQUAL(aclshmemx_set_qp_num(SDMA, 73), -EINVAL);
    CHECK_EQUAL(aclshmemx_set_qp_num(UDMA, ACLSHMEM_MAX_QP_NUM + 1), -EINVAL);
    CHECK_EQUAL(aclshmemx_set_qp_num(ACLSHMEM_DATA_OP_MTE, 2), -EINVAL);
    CHECK_EQUAL(aclshmemx_set_udma_config(0, 127, 0), -EINVAL);
    CHECK_EQUAL(aclshmemx_set_udma_config(100, 128, 0), -EINVAL);
    CHECK_EQUAL(aclshmemx_get_uniqueid(NULL), -EINVAL);

    aclshmemx_init_attr_t attr = {0};
    CHECK_EQUAL(aclshmemx_init_attr(DEFAULT, NULL), -EINVAL);
    CHECK_EQUAL(aclshmemx_init_attr((aclshmemx_bootstrap_t)9, &attr), -EINVAL);
    CHECK_EQUAL(aclshmemx_init_attr(UNIQUEID, &attr), -EINVAL);
    CHECK_EQUAL(init_with((aclshmemx_init_attr_t){.option_attr.data_op_engine_type = 0x12}),
                -ENODEV);
    CHECK_EQUAL(init_with(attr_for(2, 2, free_address())), -EINVAL);
    memset(attr.ip_port, 'x', sizeof attr.ip_port);
    CHECK_EQUAL(init_with(attr), -EINVAL);

    char bytes[8] = "";
    CHECK_EQUAL(aclrtSetDevice(-1), -ENODEV);
    CHECK_EQUAL(aclrtCreateStream(NULL), -EINVAL);
    CHECK_EQUAL(aclrtMemcpy(bytes, 4, "1234567", 8, ACL_MEMCPY_HOST_TO_DEVICE), -EINVAL);
    CHECK_EQUAL(aclrtMemcpy(bytes, 8, NULL, 8, ACL_MEMCPY_DEVICE_TO_HOST), -EINVAL);
    CHECK_EQUAL(aclrtMemcpy(bytes, 8, "1234567", 8, (aclrtMemcpyKind)9), -EINVAL);
    CHECK(!*bytes);
    CHECK(!aclshmemx_set_qp_num(UDMA, ACLSHMEM_MAX_QP_NUM));
}

LISTED_TEST(bad_arguments_are_refused_with_their_reasons)
{
    struct process *process = process_run(WORDS(self_path(), "bad_arguments"), NULL);
    assert_contains(process->err, "0 QPs", "73 QPs", "1 to 72", "1 to 128", "0x1 has no QPs",
                    "127 bytes", "offset is 100", "SHMEM_UID_SESSION_ID", "no engine 0x10",
                    "PE 2 is out of range", "ip_port has no end", "device is -1",
                    "8 bytes do not fit", "src is a null pointer", "ACL_MEMCPY_");
    assert_int_equal(count_text(process->err, "isomem: "), 18);
    assert_int_equal(process->status, 0);
}

/* The first wait uses up the one record. */
SCENARIO(notify_timeout)
{
    aclrtStream stream = NULL;
    CHECK(!init_with(attr_for(0, 0, NULL)) && !aclrtCreateStream(&stream));
    aclshmemx_sdma_notify_record(0, 64, EVENT_ID0);
    CHECK(!aclrtWaitAndResetNotify(aclshmemx_sdma_get_notify(0), NULL, 1));
    CHECK(!aclrtWaitAndResetNotify(aclshmemx_sdma_get_notify(0), stream, 1));
    CHECK_EQUAL(aclrtSynchronizeStream(stream), -ETIME);
    CHECK(!aclrtDestroyStream(stream));
    aclshmem_global_exit(7);
}

LISTED_TEST(a_wait_for_a_notify_can_time_out)
{
    struct process *job = job_run(1, "notify_timeout", NULL);
    assert_contains(job->err, "aclrtWaitAndResetNotify", "not recorded within 1 s");
    assert_int_equal(job->status, 7);
}
