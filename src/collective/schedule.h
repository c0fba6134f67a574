/* A list of things that one PE does for a collective. An algorithm writes it without communicating,
 * and the executor carries it out. Members are named by their numbers in the team. */
#pragma once

#include "collective/exchange.h"

enum action_kind {
    ACTION_SEND,
    ACTION_RECEIVE,
    ACTION_WAIT, /* for all sends and receives so far */
    ACTION_FOLD, /* waits for the receives so far, and afterwards gives back what they borrowed */
    ACTION_CALL, /* the same, with any function in place of the reducer */
    ACTION_COPY,
    ACTION_STAGE,   /* an exchange among this machine's members, in one sync */
    ACTION_SCRATCH, /* holds memory until the end of the list */
};

/* Returns 0, or the status with which it has failed the instance or the team. */
typedef int schedule_function(void *subject);

struct action {
    enum action_kind kind;
    bool greets;       /* the message carries the call's signature, for the receiver to compare */
    const char **view; /* of a receive that borrows: gets the data's address */
    union {
        struct message message;
        struct fold fold;
        struct {
            schedule_function *run;
            void *subject;
        } call;
        struct {
            char *dest;
            const char *source; /* NULL for zeros */
            struct strides shape;
            bool streams;
        } copy;
        struct exchange stage;
        struct {
            void *at;
            size_t shelf_bytes; /* 0 unless it is on the shelf */
        } scratch;
    };
};

struct schedule {
    const struct operation *operation;
    struct action *list;
    size_t count, room;
    size_t lacking; /* bytes of scratch that could not be had; the list is then useless */
    bool greets;    /* the next messages do */
};

/* A part of each buffer. A large collective is a pipeline of such, each with a list of its own. */
struct segment_range {
    size_t start, bytes;
};

/* How much of a part of this size lies in the segment. */
static inline size_t segment_bytes(struct segment_range segment, size_t bytes)
{
    return bytes > segment.start ? size_min(bytes - segment.start, segment.bytes) : 0;
}

/* What lies in a segment of one member's part. */
struct piece {
    struct buffer data;
    size_t bytes;
};

static inline struct piece piece_of(const struct layout *layout, int member,
                                    struct segment_range segment)
{
    return (struct piece){buffer_after(layout_part(layout, member), segment.start),
                          segment_bytes(segment, layout_bytes(layout, member))};
}

/* The lock of messages is held for all of these. */

/* Empties the list, and frees its memory. */
void schedule_clear(struct schedule *schedule);

/* Leaves the list's part of the shelf taken for good, since an abandoned send has offered it. A
 * full shelf costs only speed. */
void schedule_keep_shelf(struct schedule *schedule);

/* Memory for data may have no address: see `lacking`. A table always has. */
struct buffer schedule_scratch(struct schedule *schedule, size_t bytes);
void *schedule_table(struct schedule *schedule, size_t count, size_t size);

/* Memory that neighbours read in place. It has no address if the shelf is full, or if so few bytes
 * are better copied. */
struct buffer schedule_shelf(struct schedule *schedule, size_t bytes);

/* Gives the data as it is best sent to so many neighbours. Private memory is copied once, to where
 * all of them can read it. */
struct buffer schedule_share(struct schedule *schedule, struct buffer data, size_t bytes,
                             int neighbours);

/* The caller may add to the message until it writes the next action. */
struct message *schedule_send(struct schedule *schedule, int member, struct buffer data,
                              size_t bytes);
void schedule_receive(struct schedule *schedule, int member, struct buffer data, size_t bytes);

/* The data stays wherever it is best had, until the next fold or call has used it. `view` is in a
 * table. With SIZE_MAX bytes, the message may have any size. */
void schedule_borrow(struct schedule *schedule, int member, const char **view, size_t bytes);

void schedule_wait(struct schedule *schedule);
void schedule_fold(struct schedule *schedule, struct fold fold);
void schedule_call(struct schedule *schedule, schedule_function *run, void *subject);
void schedule_copy(struct schedule *schedule, void *dest, const void *source, size_t bytes);
void schedule_copy_strided(struct schedule *schedule, void *dest, const void *source,
                           struct strides shape);
void schedule_stage(struct schedule *schedule, const struct exchange *exchange);
