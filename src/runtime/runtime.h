/* Starting and stopping instances. */
#pragma once

#include "core/instance.h"

#define UNIQUE_ID_BYTES 512
#define AGREED_MAX 4

/* A value that all PEs must give alike. Unused entries are zero. */
struct agreed_value {
    const char *name;
    uint64_t value;
};

struct runtime_plan {
    const char *call;
    /* With neither an address nor an id, the launcher or the settings say who we are. */
    int pe, npes;
    const char *address;
    const void *id;
    size_t heap_bytes;    /* 0: the setting, or else a generous default */
    int64_t timeout;      /* for the other PEs to come; 0: the setting */
    int64_t link_timeout; /* 0: the setting */
    bool networked;       /* the default context uses the network even between neighbours */
    bool direct;          /* the default context never queues */
    bool returns_errors;
    bool may_leave, outlives;
    int64_t wait_timeout; /* 0: none */
    struct agreed_value agreed[AGREED_MAX];
};

/* Starts a new instance and makes it this thread's current one. Prints the reason of an error. */
int runtime_start(const struct runtime_plan *plan, struct instance **started);

/* OpenSHMEM's counted init: starts an instance only if there is none. */
int runtime_enter(const char *call);

/* Ends one init of the current instance. The last one stops it. */
void runtime_leave(const char *call);

/* Stops an instance together with its other PEs, or alone if it has failed. */
void runtime_stop(struct instance *instance, const char *call);

/* Ends this PE's part in an instance that goes on. Gives what farewell_say() does. */
int runtime_leave_alone(struct instance *instance, uint64_t note, int64_t timeout,
                        const char *call);

int runtime_make_id(void *id, const char *where);

/* Drops an instance whose errors are returned, without any other PE. */
void runtime_abort(struct instance *instance, const char *call);

/* ---- For a change of membership ---- */

struct joining {
    struct bootstrap_plan plan;
    bool may_have_started; /* after an error: the others may have succeeded nonetheless */
};

/* As runtime_start(), among processes that have found each other. It prints nothing. */
int runtime_start_among(const struct runtime_plan *plan, struct joining *joining,
                        struct instance **started);

/* The two halves of runtime_abort(), between which the membership and the bootstrap stay. The
 * successor may be NULL. */
struct bootstrap *runtime_drop(struct instance *instance, const char *call);
void runtime_hand_over(struct instance *instance, struct bootstrap *bootstrap,
                       struct instance *successor);
