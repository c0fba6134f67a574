/* Schedules: lists of operations that are recorded once, and replayed with each launch's arguments.
 *
 * No variable depends on data, so a launch can run the arithmetic by itself first, and check every
 * range before anything moves. schedule.c records and schedule_replay.c launches. */
#pragma once

#include "front/ccu/channel.h"
#include "kernel/stream.h"

#define SCHEDULE_BUFFER_BYTES 4096
#define SCHEDULE_ARGUMENTS_MAX 1024
#define SCHEDULE_OPERATIONS_MAX (1 << 20)
#define SCHEDULE_BUFFERS_MAX 4096
#define SCHEDULE_TURNS_MAX UINT32_MAX

enum ccu_opcode {
    /* result = left OP right. The values are those of CcuOperator. */
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_REMAINDER,
    OP_MIN,
    OP_MAX,
    OP_CONSTANT, /* result = value */
    OP_ARGUMENT, /* result = the launch's argument number `value` */
    OP_ASSIGN,   /* result = left */
    OP_LOOP,     /* runs `left` times up to its OP_END, with the turn in result */
    OP_END,
    OP_WRITE,
    OP_READ,
    OP_REDUCE,
    OP_COPY,
    OP_EVENT_WAIT,
    OP_NOTIFY, /* number `value` of the channel */
    OP_NOTIFY_WAIT
};

enum operand_kind { OPERAND_VARIABLE, OPERAND_EVENT, OPERAND_BUFFER, OPERAND_KINDS };

struct location {
    uint64_t address; /* a variable */
    uint64_t buffer;  /* unless 0, the address is an offset into it */
};

/* Operands are handles when they are given to schedule_record(), and indices, from 1, after. */
struct ccu_operation {
    enum ccu_opcode code;
    uint16_t mask;
    const char *call;
    uint64_t result, left, right, value;
    size_t partner; /* of a loop, its end; of an end, its loop */
    uint64_t channel, event, bytes;
    struct location dest, source;
    struct reducer reducer;
};

struct ccu_schedule {
    struct registered registered;
    uint64_t serial; /* in the handles of its operands */
    struct ccu_operation *operations;
    size_t count, capacity;
    size_t operands[OPERAND_KINDS];
    struct channel **channels;
    size_t channel_count;
    size_t argument_count;
    size_t open_loop; /* the innermost, counted from 1; 0 if there is none */
    int status;       /* the first error while recording */
    _Atomic size_t running;
};

struct ccu_schedule *schedule_begin(const char *call);

/* Makes an operand, and returns its handle. After an error that is 0. */
uint64_t schedule_operand(struct ccu_schedule *schedule, enum operand_kind kind);

/* An error also fails schedule_finish(). */
int schedule_record(struct ccu_schedule *schedule, struct ccu_operation operation);
int schedule_fail(struct ccu_schedule *schedule, int status);

/* Gives the schedule a handle, or frees it. */
int schedule_finish(struct ccu_schedule *schedule, uint64_t *handle);
void schedule_discard(void *schedule);

int schedule_launch(uint64_t handle, const uint64_t *arguments, size_t count, struct stream *stream,
                    const char *call);

/* These wait for the launches that are under way. The second destroys the endpoint too. */
int schedule_destroy(uint64_t handle, const char *call);
int schedule_destroy_endpoint(uint64_t handle, const char *call);

/* Refuses an object of another instance than the current one. */
int schedule_check_instance(const struct registered *object, const char *call);
