/* The start-up interface: how the PEs of an instance exchange addresses, learn which of them share
 * a machine, and hear of each other's failures. hub_client.c and pmi.c each implement it. */
#pragma once

#include "base/clock.h"
#include "base/settings.h"
#include "boot/ip.h"

/* How long a server that is alive may take to answer. */
#define ANSWER_TIME (700 * MILLISECOND)

struct bootstrap;
struct contact;
struct listener;

struct bootstrap_plan {
    int pe, npes;
    const char *address; /* of the hub; empty if there is none */
    const char *key;     /* empty for none */
    bool hosted;         /* a launcher runs the hub, rather than PE 0 */
    bool one_stream;     /* a launcher merges the PEs' standard errors */
    bool by_pmi;
    bool has_spares; /* it follows the instance of a launcher that runs the hub */
    bool returns_errors;
    int64_t timeout, link_timeout;
    int64_t wait_timeout; /* for an answer of the server after the start; 0 for none */
    struct network_setting network;
    struct port_range ports;
    union ip_address own_address; /* this machine's in the job; unknown until PEs have met */
    /* Instead of an address, in a change of membership. PE 0's listener is taken over. The timeout
     * then holds for each step of the start, so that no stopped PE can hold it up for good. */
    const struct contact *contact;
    struct listener *listener;
    const _Atomic bool *is_cancelled; /* ends the wait for the PEs to come; may be NULL */
};

/* Why the whole job ends. */
struct job_end {
    int status;
    const char *text; /* empty if a PE asked for the exit */
    bool lost;        /* a PE died, so it helps to say which call is waiting for it */
    bool print;       /* of the PEs that share a standard error, this one prints the text */
};

/* These run on a thread of the bootstrap's own. */
struct bootstrap_events {
    /* The job is over, and this ends the process. */
    void (*ended)(void *user, struct bootstrap *bootstrap, const struct job_end *end);
    /* An instance whose errors are returned has failed on another PE, or lost one. */
    void (*failed)(void *user, int code, const char *text);
};

/* ---- Starting. After any error the caller refuses, and then closes. ---- */

int bootstrap_open(struct bootstrap **bootstrap, const struct bootstrap_plan *plan);

/* Collective. Gives, for each PE, a number that is equal for PEs of one machine. */
int bootstrap_map_machines(struct bootstrap *bootstrap, uint64_t *machines);

/* Collective, after that and a fence. Gives this machine's address in the job. It is the one at
 * which a PE of this machine has met one of another, and loopback if there is no other. An
 * `interface` that is not empty overrides that. */
int bootstrap_own_address(struct bootstrap *bootstrap, const char *interface,
                          union ip_address *address);

/* Publishes a value of 1 to 8,000 bytes under a key, once. All can get it after the next fence. */
int bootstrap_put(struct bootstrap *bootstrap, const char *key, const void *value, size_t bytes);

#define BOOTSTRAP_WORDS_MAX 16

/* Collective. It also replaces each word with the least that any PE gave. */
int bootstrap_fence(struct bootstrap *bootstrap, uint64_t *words, size_t count);

/* The last fence of the start. Events are reported from here on. */
int bootstrap_finish(struct bootstrap *bootstrap, const struct bootstrap_events *events,
                     void *user);

/* Waits until `descriptor` is readable. Fails if the start fails elsewhere meanwhile. */
int bootstrap_await(struct bootstrap *bootstrap, int descriptor);

/* Fails the start of all other PEs with this thread's error text. That text may change, to
 * the reason of the first PE that refused. */
void bootstrap_refuse(struct bootstrap *bootstrap);

/* After an error: true if other PEs may have finished the start nonetheless. */
bool bootstrap_may_have_started(struct bootstrap *bootstrap);

/* ---- At any time, from any thread ---- */

/* Fetches a PE's value, which the caller frees. It waits for one round trip. */
int bootstrap_get(struct bootstrap *bootstrap, int pe, const char *key, void **value,
                  size_t *bytes);

/* The same for a value whose size is known. */
int bootstrap_get_into(struct bootstrap *bootstrap, int pe, const char *key, void *value,
                       size_t bytes);

struct departure {
    int pe, status;
    bool deferred_finalize; /* it called finalize from a signal handler, and will not meet us */
    int64_t heard;          /* when */
};

/* The first other PE that is exiting without finalize, or NULL. */
const struct departure *bootstrap_departure(const struct bootstrap *bootstrap);

enum pe_state {
    PE_PRESENT,
    PE_BROKEN, /* its connection has broken without an excuse, and nobody has said why yet */
    PE_LOST,
    PE_ABORTED, /* it has dropped the instance */
    PE_LEFT,    /* nothing more will come from it, and the instance goes on */
    PE_ENDED,   /* see bootstrap_excuse_end() */
};

enum pe_state bootstrap_pe_state(const struct bootstrap *bootstrap, int pe);

/* True once the hub has gone with PE 0, or has forgotten this PE. */
bool bootstrap_hub_has_left(struct bootstrap *bootstrap);

/* For a loss that the server has not told of. */
void bootstrap_note_lost(struct bootstrap *bootstrap, int pe);

#define NOTE_LOST UINT64_MAX

/* Before the start ends: a PE that is lost shall count as having left, with that note. */
void bootstrap_outlive(struct bootstrap *bootstrap);

/* The farewells of PEs on other machines, and the losses that are outlived. */
void bootstrap_note_left(struct bootstrap *bootstrap, int pe, uint64_t note);
bool bootstrap_has_left(const struct bootstrap *bootstrap, int pe, uint64_t *note);

/* A PE that is leaving takes the end of one on another machine for no loss. That one may have been
 * leaving too, and then has not waited for our answer. This marks it as ended, though its last
 * packets may still come. It returns true if the PE is so marked, or has left. */
bool bootstrap_excuse_end(struct bootstrap *bootstrap, int pe);

/* True if a broken connection is no failure, since that PE has left or is outlived, or its end is
 * excused. A machine that `is_silent` shows no end. */
bool bootstrap_excuses(struct bootstrap *bootstrap, int pe, bool is_silent);

/* ---- Ending ---- */

/* These two come before and after this PE's farewell. The hub then forgets it. PE 0 takes the hub
 * with it, and the others do without. */
void bootstrap_begin_leaving(struct bootstrap *bootstrap);
void bootstrap_leave_alone(struct bootstrap *bootstrap);

/* Fails the instance on every other PE. */
void bootstrap_fail(struct bootstrap *bootstrap, int code, const char *text);

/* Instead: has the hub forget this PE, so that its failure stays here. */
void bootstrap_fail_alone(struct bootstrap *bootstrap);

/* Asks that every PE end with this status, and that the text, unless empty, be printed once. The
 * event `ended` follows, unless this returns false: then there is nobody to ask. */
bool bootstrap_abort(struct bootstrap *bootstrap, int status, const char *text);

/* These answer the event `ended`, for a launcher's sake. */
void bootstrap_note_waiting(struct bootstrap *bootstrap, const char *call);
void bootstrap_note_exiting(struct bootstrap *bootstrap);

/* Says that this PE has begun to exit with a failure. Its exit handlers may still finalize. */
void bootstrap_note_departure(struct bootstrap *bootstrap, int status);

/* Tells the others that their finalize need not wait for this PE, which is about to leave. */
void bootstrap_note_deferred_finalize(struct bootstrap *bootstrap);

#define BOOTSTRAP_FINALIZED (-1)

/* Returns when all PEs have left or the instance has failed, or else false at the deadline.
 * `status` is BOOTSTRAP_FINALIZED, or that of an exit without finalize. */
bool bootstrap_leave(struct bootstrap *bootstrap, int status, int64_t deadline);

/* Involves no other PE. With `aborts`, they learn that this one has dropped the instance. */
void bootstrap_close(struct bootstrap *bootstrap, bool aborts);

/* ---- For a process that may be outside the instance of its launcher ---- */

/* Ends the job. Returns false if no launcher heard it. */
bool bootstrap_abort_launcher(const struct bootstrap_plan *plan, int status, const char *text);

/* Asks the launcher to let the job go on when a PE dies. */
void bootstrap_outlive_pes(const struct bootstrap_plan *plan);
