/* <ccu.h>: registering a kernel, and the calls of its function. */
#include "front/ccu/result.h"
#include "front/ccu/schedule.h"

_Static_assert(CCU_BUFFER_SIZE == SCHEDULE_BUFFER_BYTES, "the header states the core's size");
_Static_assert((int)CCU_MAX == OP_MAX && (int)CCU_REDUCE_MAX == REDUCE_MAX &&
                   (int)CCU_TYPE_DOUBLE == REDUCE_DOUBLE,
               "the header has the core's values");

static THREAD_LOCAL struct ccu_schedule *recording;

bool ccu_is_recording(void) { return recording; }

CcuResult HcommCcuKernelRegister(CcuResult (*function)(CcuKernelArg), CcuKernelArg argument,
                                 CcuKernelHandle *kernel)
{
    if (!function || !kernel)
        return ccu_refuse_null(function ? "the place for the handle" : "the function", CALL);
    *kernel = 0;
    struct ccu_schedule *outer = recording, *schedule = schedule_begin(CALL);
    recording = schedule;
    CcuResult result = function(argument);
    recording = outer;
    if (result != CCU_SUCCESS && !schedule->status) {
        schedule_discard(schedule);
        error_warn(CALL, "the kernel's function returned %d", (int)result);
        return result;
    }
    return ccu_report(CALL, schedule_finish(schedule, kernel));
}

static CcuResult refuse_outside(const char *call)
{
    return ccu_report(call, error_set(EFAULT, "no kernel is being registered; call this in the "
                                              "function given to HcommCcuKernelRegister"));
}

/* Later errors mostly follow from the first, so only that is printed. */
static CcuResult refuse(int status, const char *call)
{
    if (!recording)
        return refuse_outside(call);
    if (!recording->status)
        error_report(call, status);
    return ccu_result(schedule_fail(recording, status));
}

static CcuResult record(struct ccu_operation operation, const char *call)
{
    if (!recording)
        return refuse_outside(call);
    bool first = !recording->status;
    operation.call = call;
    int status = schedule_record(recording, operation);
    return first ? ccu_report(call, status) : ccu_result(status);
}

static uint64_t create(enum operand_kind kind, const char *call)
{
    if (!recording) {
        refuse_outside(call);
        return 0;
    }
    bool first = !recording->status;
    uint64_t id = schedule_operand(recording, kind);
    if (first)
        error_report(call, recording->status);
    return id;
}

static CcuVariable record_value(struct ccu_operation operation, const char *call)
{
    operation.result = create(OPERAND_VARIABLE, call);
    if (operation.result)
        record(operation, call);
    return (CcuVariable){operation.result};
}

CcuVariable CcuArgument(uint32_t index)
{
    return record_value((struct ccu_operation){OP_ARGUMENT, .value = index}, CALL);
}

CcuVariable CcuConstant(uint64_t value)
{
    return record_value((struct ccu_operation){OP_CONSTANT, .value = value}, CALL);
}

CcuVariable CcuCompute(CcuVariable left, CcuOperator op, CcuVariable right)
{
    if ((unsigned)op > CCU_MAX) {
        refuse(error_set(EINVAL, "%d is not a CcuOperator", (int)op), CALL);
        return (CcuVariable){0};
    }
    return record_value(
        (struct ccu_operation){(enum ccu_opcode)op, .left = left.id, .right = right.id}, CALL);
}

CcuResult CcuAssign(CcuVariable dest, CcuVariable source)
{
    return record((struct ccu_operation){OP_ASSIGN, .result = dest.id, .left = source.id}, CALL);
}

CcuEvent CcuEventCreate(void) { return (CcuEvent){create(OPERAND_EVENT, CALL)}; }

CcuLocalAddr CcuBufferCreate(void)
{
    uint64_t buffer = create(OPERAND_BUFFER, CALL);
    return (CcuLocalAddr){buffer ? CcuConstant(0) : (CcuVariable){0}, buffer};
}

static struct location local(CcuLocalAddr at)
{
    return (struct location){at.address.id, at.buffer};
}
static struct location remote(CcuRemoteAddr at) { return (struct location){at.address.id, 0}; }

static struct ccu_operation transfer(enum ccu_opcode code, ChannelHandle channel,
                                     struct location dest, struct location source, CcuVariable len,
                                     CcuEvent event, uint16_t mask)
{
    return (struct ccu_operation){code,
                                  mask,
                                  .channel = channel,
                                  .event = event.id,
                                  .bytes = len.id,
                                  .dest = dest,
                                  .source = source};
}

/* Write and Read never return CCU_E_PARA. The registration does. */
static CcuResult record_copy(struct ccu_operation operation, const char *call)
{
    CcuResult result = record(operation, call);
    return result == CCU_E_PARA ? CCU_SUCCESS : result;
}

CcuResult CcuWrite(ChannelHandle channel, CcuRemoteAddr dest, CcuLocalAddr source, CcuVariable len,
                   CcuEvent event, uint16_t mask)
{
    return record_copy(transfer(OP_WRITE, channel, remote(dest), local(source), len, event, mask),
                       CALL);
}

CcuResult CcuRead(ChannelHandle channel, CcuLocalAddr dest, CcuRemoteAddr source, CcuVariable len,
                  CcuEvent event, uint16_t mask)
{
    return record_copy(transfer(OP_READ, channel, local(dest), remote(source), len, event, mask),
                       CALL);
}

CcuResult CcuLocalCopy(CcuLocalAddr dest, CcuLocalAddr source, CcuVariable len, CcuEvent event,
                       uint16_t mask)
{
    return record(transfer(OP_COPY, 0, local(dest), local(source), len, event, mask), CALL);
}

CcuResult CcuWriteReduce(ChannelHandle channel, CcuRemoteAddr dest, CcuLocalAddr source,
                         CcuVariable len, CcuDataType type, CcuReduceOp op, CcuEvent event,
                         uint16_t mask)
{
    bool half = type == CCU_TYPE_HALF || type == CCU_TYPE_BFLOAT16;
    if ((unsigned)type > CCU_TYPE_BFLOAT16 ||
        (unsigned)op > (half ? CCU_REDUCE_SUM : CCU_REDUCE_MAX))
        return refuse(error_set(EINVAL, "there is no reduction %d on type %d; %s", (int)op,
                                (int)type,
                                half ? "16-bit floats have only CCU_REDUCE_SUM"
                                     : "give a CcuDataType and then a CcuReduceOp"),
                      CALL);
    struct ccu_operation operation =
        transfer(OP_REDUCE, channel, remote(dest), local(source), len, event, mask);
    int core_type = half ? REDUCE_HALF + (int)type - CCU_TYPE_HALF : (int)type;
    if (!reducer_find(&operation.reducer, core_type, (int)op))
        error_fatal(CALL, "%s", error_text());
    return record(operation, CALL);
}

CcuResult CcuEventWait(CcuEvent event, uint16_t mask)
{
    return record((struct ccu_operation){OP_EVENT_WAIT, mask, .event = event.id}, CALL);
}

CcuResult CcuNotifyRecord(ChannelHandle channel, uint32_t index)
{
    return record((struct ccu_operation){OP_NOTIFY, .value = index, .channel = channel}, CALL);
}

CcuResult CcuNotifyWait(ChannelHandle channel, uint32_t index)
{
    return record((struct ccu_operation){OP_NOTIFY_WAIT, .value = index, .channel = channel}, CALL);
}

CcuVariable CcuLoopBegin(CcuVariable count)
{
    return record_value((struct ccu_operation){OP_LOOP, .left = count.id}, CALL);
}

CcuResult CcuLoopEnd(void) { return record((struct ccu_operation){.code = OP_END}, CALL); }
