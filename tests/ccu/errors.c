/* Each rule of <ccu.h> that a caller can break gives its code and its reason. */
#include "listed.h"

#include <ccu.h>
#include <shmemx.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define SIZE 8192
#define OK(call) CHECK_EQUAL(call, CCU_SUCCESS)

/* The call gives the code, and prints the words. */
#define REFUSED(call, code, words)                                                                 \
    do {                                                                                           \
        listen_begin();                                                                            \
        CcuResult result = (call);                                                                 \
        const char *said = listen_end();                                                           \
        if (result != (code) || !strstr(said, words))                                              \
            fprintf(stderr, "it said: %s\n", said);                                                \
        CHECK_EQUAL(result, code);                                                                 \
        CHECK(strstr(said, words));                                                                \
    } while (0)

static int saved_stderr;

static void listen_begin(void)
{
    saved_stderr = dup(STDERR_FILENO);
    int file = memfd_create("stderr", 0);
    dup2(file, STDERR_FILENO);
    close(file);
}

static const char *listen_end(void)
{
    static char text[4096];
    ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, 0);
    text[length > 0 ? length : 0] = '\0';
    dup2(saved_stderr, STDERR_FILENO);
    close(saved_stderr);
    return text;
}

static EndpointHandle endpoint;
static ChannelHandle channel, other_channel;
static CcuKernelHandle kernel;
static char *memory; /* twice SIZE, of which the first half is registered */
static int peer;

static void set_up(void)
{
    shmem_init();
    peer = shmem_n_pes() - 1 - shmem_my_pe();
    memory = shmem_calloc(2, SIZE);
    OK(HcommEndpointCreate(0, &endpoint));
    OK(HcommMemReg(endpoint, memory, SIZE));
    OK(HcommChannelCreate(endpoint, peer, &channel));
    shmem_barrier_all();
}

enum deed {
    WRITE,
    READ,
    COPY,
    REDUCE,
    FROM_BUFFER,
    TO_BUFFER,
    WRITE_TWICE,
    DIVIDE,
    LOOP,
    WAIT_FOR_OTHER_BITS,
    TWO_CHANNELS,
    KEEP_VARIABLE,
    KEPT_VARIABLE,
    EVENT_AS_VARIABLE,
    BAD_EVENT,
    BAD_BUFFER,
    BAD_CHANNEL,
    NO_MASK,
    BAD_NOTIFY,
    BAD_ARGUMENT,
    BAD_OPERATOR,
    BAD_TYPE,
    HALF_MAX,
    OPEN_LOOP,
    STRAY_END,
    MANY_BUFFERS,
    MANY_OPERATIONS,
    DESTROY,
    GIVE_UP
};

/* The launch's arguments are the local address, the remote one and the length. Results are dropped
 * on purpose: the registration must fail all the same. */
static CcuResult act(CcuKernelArg argument)
{
    static Variable kept;
    LocalAddr local = CcuLocal(CcuArgument(0));
    RemoteAddr remote = CcuRemote(CcuArgument(1));
    Variable len = CcuArgument(2);
    Event event = CcuEventCreate();
    switch (*(enum deed *)argument) {
    case WRITE: Write(channel, remote, local, len, event); break;
    case READ: Read(channel, local, remote, len, event); break;
    case COPY: CcuLocalCopy(local, CcuLocal(remote.address), len, event, 1); break;
    case REDUCE:
        CcuWriteReduce(channel, remote, local, len, CCU_TYPE_INT32, CCU_REDUCE_SUM, event, 1);
        break;
    case FROM_BUFFER: Write(channel, remote, CcuBufferCreate(), len, event); break;
    case TO_BUFFER: Read(channel, CcuBufferCreate(), remote, len, event); break;
    case WRITE_TWICE:
        Write(channel, remote, local, CcuConstant(1), event);
        Write(channel, remote, local, len, event);
        break;
    case DIVIDE: CcuCompute(len, CCU_MOD, len); break;
    case LOOP: CcuLoopBegin(len); return CcuLoopEnd();
    case WAIT_FOR_OTHER_BITS:
        Write(channel, remote, local, len, event, 2);
        return EventWait(event, 3);
    case TWO_CHANNELS:
        OK(Write(channel, remote, local, len, event));
        OK(Write(other_channel, remote, local, len, event));
        break;
    case KEEP_VARIABLE: kept = len; break;
    case KEPT_VARIABLE: Write(channel, remote, local, kept, event); break;
    case EVENT_AS_VARIABLE: CcuAssign((Variable){event.id}, len); break;
    case BAD_EVENT: EventWait((Event){0}); break;
    case BAD_BUFFER: Write(channel, remote, ((CcuBuffer){len, 7}), len, event); break;
    case BAD_CHANNEL:
        CHECK_EQUAL(Write(endpoint, remote, local, len, event), CCU_E_NOT_FOUND);
        break;
    case NO_MASK: CHECK_EQUAL(Write(channel, remote, local, len, event, 0), CCU_SUCCESS); break;
    case BAD_NOTIFY: CcuNotifyRecord(channel, 16); break;
    case BAD_ARGUMENT: CcuArgument(1024); break;
    case BAD_OPERATOR: CcuCompute(len, CCU_MAX + 1, len); break;
    case BAD_TYPE: CcuWriteReduce(channel, remote, local, len, 99, CCU_REDUCE_SUM, event, 1); break;
    case HALF_MAX:
        CcuWriteReduce(channel, remote, local, len, CCU_TYPE_HALF, CCU_REDUCE_MAX, event, 1);
        break;
    case OPEN_LOOP: CcuLoopBegin(len); break;
    case STRAY_END: CcuLoopEnd(); break;
    case MANY_BUFFERS:
        for (int i = 0; i < 5000; i++)
            CcuBufferCreate();
        break;
    case MANY_OPERATIONS:
        for (int i = 0; i <= 1 << 20; i++)
            CcuNotifyRecord(channel, 0);
        break;
    case DESTROY: return HcommEndpointDestroy(endpoint);
    case GIVE_UP: return CCU_E_NOT_READY;
    }
    return CCU_SUCCESS;
}

static CcuResult record(enum deed deed) { return HcommCcuKernelRegister(act, &deed, &kernel); }

static CcuResult launch(const void *local, const void *remote, uint64_t len)
{
    return HcommCcuKernelLaunch(kernel, (uint64_t[]){(uintptr_t)local, (uintptr_t)remote, len}, 3,
                                NULL);
}

static CcuResult run(enum deed deed, const void *local, const void *remote, uint64_t len)
{
    return record(deed) ?: launch(local, remote, len);
}

SCENARIO(recording)
{
    set_up();
    LocalAddr local = {0};
    RemoteAddr remote = {0};
    REFUSED(Write(channel, remote, local, (Variable){0}, (Event){0}), CCU_E_PTR,
            "CcuWrite: no kernel");
    REFUSED(Read(channel, local, remote, (Variable){0}, (Event){0}), CCU_E_PTR,
            "CcuRead: no kernel");
    REFUSED(EventWait((Event){0}), CCU_E_PTR, "HcommCcuKernelRegister");
    OK(record(KEEP_VARIABLE));
    REFUSED(record(KEPT_VARIABLE), CCU_E_NOT_FOUND, "no variable of this kernel");
    CHECK_EQUAL(kernel, 0);
    REFUSED(record(EVENT_AS_VARIABLE), CCU_E_NOT_FOUND, "no variable of this kernel");
    REFUSED(record(BAD_EVENT), CCU_E_NOT_FOUND, "no event of this kernel");
    REFUSED(record(BAD_BUFFER), CCU_E_NOT_FOUND, "no buffer of this kernel");
    REFUSED(record(BAD_CHANNEL), CCU_E_NOT_FOUND, "not the handle of a channel");
    REFUSED(record(NO_MASK), CCU_E_PARA, "the mask is 0");
    REFUSED(record(BAD_NOTIFY), CCU_E_PARA, "0 to 15");
    REFUSED(record(BAD_ARGUMENT), CCU_E_PARA, "0 to 1023");
    REFUSED(record(BAD_OPERATOR), CCU_E_PARA, "not a CcuOperator");
    REFUSED(record(BAD_TYPE), CCU_E_PARA, "type 99");
    REFUSED(record(HALF_MAX), CCU_E_PARA, "only CCU_REDUCE_SUM");
    REFUSED(record(OPEN_LOOP), CCU_E_PARA, "has no end");
    REFUSED(record(STRAY_END), CCU_E_PARA, "no loop has begun");
    REFUSED(record(MANY_BUFFERS), CCU_E_MEMORY, "at most 4096 buffers");
    REFUSED(record(MANY_OPERATIONS), CCU_E_MEMORY, "at most 1048576 operations");
    REFUSED(record(DESTROY), CCU_E_PARA, "only records");
    REFUSED(record(GIVE_UP), CCU_E_NOT_READY, "returned 4");
    REFUSED(HcommCcuKernelRegister(NULL, NULL, &kernel), CCU_E_PTR, "the function");
    REFUSED(HcommCcuKernelRegister(act, NULL, NULL), CCU_E_PTR, "null pointer");
    shmem_finalize();
}

SCENARIO(dies)
{
    set_up();
    EndpointHandle second;
    for (uint32_t die = 0; die < 2; die++) {
        OK(HcommEndpointCreate(die, &second));
        OK(HcommChannelCreate(second, peer, &other_channel));
        if (die)
            REFUSED(record(TWO_CHANNELS), CCU_E_PARA, "on die 1");
        else
            OK(record(TWO_CHANNELS));
    }
    shmem_finalize();
}

SCENARIO(ranges)
{
    set_up();
    char *end = memory + SIZE, private[8] = {0};
    for (enum deed deed = WRITE; deed <= REDUCE; deed++) {
        if (shmem_my_pe() == 0)
            OK(run(deed, memory, end - 4, 4));
        REFUSED(run(deed, memory, end - 4, 8), CCU_E_PTR, "8 bytes at");
        REFUSED(run(deed, end - 4, memory, 8), CCU_E_PTR, "registered memory");
        REFUSED(run(deed, memory - 4, memory, 8), CCU_E_PTR, "registered memory");
        REFUSED(run(deed, NULL, memory, 4), CCU_E_PTR, "registered memory");
        REFUSED(run(deed, memory + 8, memory + 8, UINT64_MAX - 3), CCU_E_PTR, "not inside");
    }
    OK(HcommMemReg(endpoint, private, sizeof private));
    REFUSED(run(WRITE, memory, private, 8), CCU_E_PTR, "must be symmetric");
    REFUSED(run(FROM_BUFFER, NULL, memory, CCU_BUFFER_SIZE + 1), CCU_E_PARA, "buffer of 4096");
    REFUSED(run(TO_BUFFER, NULL, memory, CCU_BUFFER_SIZE + 1), CCU_E_PARA, "4097 bytes");
    REFUSED(run(REDUCE, memory, memory, 6), CCU_E_PARA, "element's 4 bytes");
    REFUSED(run(REDUCE, memory, memory + 2, 4), CCU_E_PARA, "element's 4 bytes");
    shmem_barrier_all();

    /* It is the peer's registration that counts. */
    if (shmem_my_pe() == 0)
        OK(HcommMemReg(endpoint, end, SIZE));
    shmem_barrier_all();
    if (shmem_my_pe() == 0)
        REFUSED(run(WRITE, memory, end, 8), CCU_E_PTR, "that PE 1 has registered");
    else
        OK(run(FROM_BUFFER, NULL, end, CCU_BUFFER_SIZE));

    /* A refused launch moves nothing, not even what comes before the mistake. */
    private[0] = 1;
    REFUSED(run(WRITE_TWICE, private, memory, 9), CCU_E_PTR, "CcuWrite number 2");
    shmem_barrier_all();
    CHECK_EQUAL(memory[0], 0);
    shmem_finalize();
}

SCENARIO(launches)
{
    set_up();
    REFUSED(run(DIVIDE, NULL, NULL, 0), CCU_E_PARA, "by 0");
    REFUSED(run(LOOP, NULL, NULL, UINT64_MAX), CCU_E_PARA, "below 0");
    REFUSED(run(WAIT_FOR_OTHER_BITS, memory, memory, 1), CCU_E_PARA, "bits 0x1 of the event");
    REFUSED(HcommCcuKernelLaunch(kernel, (uint64_t[]){1, 2}, 2, NULL), CCU_E_PARA,
            "uses 3 arguments");
    REFUSED(HcommCcuKernelLaunch(kernel, NULL, 3, NULL), CCU_E_PTR, "null pointer");

    CcuChannelStatus status;
    OK(HcommEndpointCreate(0, &endpoint));
    if (shmem_my_pe() == 0) {
        OK(HcommChannelCreate(endpoint, peer, &channel));
        OK(HcommChannelGetStatus(channel, &status));
        CHECK_EQUAL(status, CCU_CHANNEL_CONNECTING);
        REFUSED(run(WRITE, memory, memory, 1), CCU_E_NOT_READY, "PE 1 has not created");
    }
    shmem_barrier_all();
    OK(HcommChannelCreate(endpoint, peer, &channel));
    shmem_barrier_all();
    OK(HcommChannelGetStatus(channel, &status));
    CHECK_EQUAL(status, CCU_CHANNEL_READY);
    REFUSED(run(WRITE, memory, memory, 1), CCU_E_PTR, "for the channel's endpoint");
    shmem_finalize();
}

SCENARIO(handles)
{
    set_up();
    static char bytes[1024];
    CcuChannelStatus status;
    REFUSED(HcommEndpointCreate(0, NULL), CCU_E_PTR, "null pointer");
    REFUSED(HcommChannelCreate(endpoint, 0, NULL), CCU_E_PTR, "null pointer");
    REFUSED(HcommChannelGetStatus(channel, NULL), CCU_E_PTR, "null pointer");
    REFUSED(HcommChannelCreate(endpoint, 2, &other_channel), CCU_E_PARA, "PEs 0 to 1");
    REFUSED(HcommChannelCreate(endpoint, -1, &other_channel), CCU_E_PARA, "PE -1");
    REFUSED(HcommChannelCreate(0, 0, &other_channel), CCU_E_NOT_FOUND, "an endpoint");
    REFUSED(HcommMemReg(channel, memory, 1), CCU_E_NOT_FOUND, "an endpoint");
    REFUSED(HcommMemReg(endpoint, NULL, 1), CCU_E_PTR, "null pointer");
    REFUSED(HcommMemReg(endpoint, memory, 0), CCU_E_PARA, "0 bytes");
    REFUSED(HcommMemReg(endpoint, memory, UINT64_MAX), CCU_E_PARA, "no range");
    REFUSED(HcommMemReg(endpoint, memory + 1, 2 * SIZE), CCU_E_PTR, "one allocation");
    for (int i = 1; i < 1024; i++)
        OK(HcommMemReg(endpoint, bytes + i, 1));
    OK(HcommMemReg(endpoint, memory, 1));
    REFUSED(HcommMemReg(endpoint, bytes, 1), CCU_E_MEMORY, "1024 ranges");

    OK(record(WRITE));
    OK(HcommCcuKernelDestroy(kernel));
    REFUSED(HcommCcuKernelDestroy(kernel), CCU_E_NOT_FOUND, "a kernel");
    REFUSED(launch(memory, memory, 1), CCU_E_NOT_FOUND, "a kernel");
    OK(record(WRITE));
    OK(HcommEndpointDestroy(endpoint));
    REFUSED(launch(memory, memory, 1), CCU_E_NOT_FOUND, "destroyed");
    REFUSED(HcommChannelGetStatus(channel, &status), CCU_E_NOT_FOUND, "a channel");
    REFUSED(HcommEndpointDestroy(endpoint), CCU_E_NOT_FOUND, "an endpoint");
    shmem_finalize();
}

SCENARIO(instances)
{
    set_up();
    OK(record(WRITE));
    shmemx_uniqueid_t id;
    CHECK_EQUAL(shmemx_get_uniqueid(&id), 0);
    CHECK_EQUAL(shmemx_init_attr(&(shmemx_init_attr_t){.n_pes = 1, .id = &id, .heap_size = 65536}),
                0);
    REFUSED(launch(memory, memory, 1), CCU_E_PARA, "another instance");
    REFUSED(record(WRITE), CCU_E_PARA, "another instance");
    REFUSED(HcommEndpointDestroy(endpoint), CCU_E_PARA, "another instance");
    OK(HcommEndpointCreate(0, &endpoint));
    CHECK(shmem_malloc(32768));
    EndpointHandle second;
    REFUSED(HcommEndpointCreate(0, &second), CCU_E_MEMORY, "symmetric heap; enlarge it");
    shmem_finalize();
    REFUSED(HcommMemReg(endpoint, memory, 1), CCU_E_NOT_FOUND, "an endpoint");
    OK(run(READ, memory, memory + 1, 1));
    shmem_finalize();
}

SCENARIO(before_init) { HcommEndpointCreate(0, &endpoint); }

LISTED_TEST(a_mistake_in_the_function_fails_the_registration)
{
    assert_clean(job_run(2, "recording", NULL));
}
LISTED_TEST(a_kernel_keeps_to_one_die) { assert_clean(job_run(2, "dies", NULL)); }
LISTED_TEST(ranges_lie_in_registered_memory) { assert_clean(job_run(2, "ranges", NULL)); }
LISTED_TEST(a_launch_that_cannot_finish_is_refused) { assert_clean(job_run(2, "launches", NULL)); }
LISTED_TEST(bad_and_stale_handles_are_refused) { assert_clean(job_run(2, "handles", NULL)); }
LISTED_TEST(handles_belong_to_their_instance) { assert_clean(job_run(1, "instances", NULL)); }
LISTED_TEST(the_job_must_have_started)
{
    assert_reported(job_run(1, "before_init", NULL), "HcommEndpointCreate", "init");
}

SCENARIO(one_write)
{
    set_up();
    OK(run(WRITE, memory, memory + 1, 1));
    shmem_finalize();
}

LISTED_TEST(the_checker_knows_which_chips_have_a_ccu)
{
    assert_clean(job_run(1, "one_write", WORDS("ISOMEM_CHECK_CHIP=Ascend950")));
    assert_reported(job_run(1, "one_write", WORDS("ISOMEM_CHECK_CHIP=A3")), "A3 has no CCU");
}
