/* The copies of checkpoints that this process holds. They are private memory, and so outlive the
 * instance that made them. One thread at a time uses a name. */
#pragma once

#include "base/platform.h"

#include <sys/queue.h>

/* What all copies of one save have in common. Its fields are reduced as an array. */
struct generation {
    int64_t
        serial; /* later saves have higher ones; 0 marks a copy whose memory is free for reuse */
    int64_t npes, bytes;
    int64_t layout;       /* a hash of the objects' sizes */
    int64_t is_committed; /* some PE has been told that the save succeeded */
};

/* One PE's objects, one after the other. */
struct checkpoint_copy {
    LIST_ENTRY(checkpoint_copy) entry;
    struct generation generation;
    int origin; /* that PE's number when it saved */
    char data[];
};

struct copies {
    LIST_ENTRY(copies) entry;
    LIST_HEAD(, checkpoint_copy) all;
    char name[];
};

/* Makes an empty set if the name is new. */
struct copies *copies_named(const char *name, const char *call);

/* A copy to be filled, which counts only once it is given a serial. NULL if there is no memory. */
struct checkpoint_copy *copies_take(struct copies *copies, size_t bytes, int origin);
void copies_keep(struct copies *copies, struct checkpoint_copy *copy,
                 const struct generation *generation);

/* NULL if we do not hold it. */
struct checkpoint_copy *copies_find(const struct copies *copies, int64_t serial, int origin);

/* The newest generation with a serial below `bound`; all zero if there is none. */
struct generation copies_newest(const struct copies *copies, int64_t bound);

/* Makes one generation the only one. The memory of others of its size stays for the next save. */
void copies_commit(struct copies *copies, const struct generation *generation);
