/* What the implementations of bootstrap.h share. Each PE has one connection to a server, and a
 * thread that reads from it: the server is the hub, or under PMI the PE's own node of the tree. */
#pragma once

#include "base/error.h"
#include "boot/bootstrap.h"
#include "boot/notice.h"
#include "boot/store.h"

#include <pthread.h>

/* How often a wait looks for what does not wake it. */
#define LOOK_EVERY (5 * MILLISECOND)

struct bootstrap_ops {
    /* Sets `socket` and calls client_start(), unless the job has no other PE and no launcher. */
    int (*open)(struct bootstrap *bootstrap, const struct bootstrap_plan *plan);
    int (*map_machines)(struct bootstrap *bootstrap, uint64_t *machines);
    int (*put)(struct bootstrap *bootstrap, const char *key, const void *value, size_t bytes);
    /* Collective: makes the puts visible. NULL if the server's fence does that by itself. */
    int (*commit)(struct bootstrap *bootstrap);
    int (*get)(struct bootstrap *bootstrap, int pe, const char *key, void **value, size_t *bytes);
    /* Runs after the connection is closed. */
    void (*close)(struct bootstrap *bootstrap);
};

extern const struct bootstrap_ops hub_bootstrap_ops, pmi_bootstrap_ops;

struct bootstrap {
    const struct bootstrap_ops *ops;
    void *state; /* the implementation's */
    int pe, npes;
    bool hosted, returns_errors;
    const char *server;   /* what to call it in messages */
    int64_t deadline;     /* for all PEs to come */
    int64_t step_timeout; /* for each later step of the start; 0 for none */
    int64_t wait_timeout;
    const _Atomic bool *is_cancelled; /* NULL once all PEs have come */
    struct store own;                 /* what this PE has put */
    bool uncommitted;
    union ip_address own_address;    /* our end of the connection that we made to another PE */
    const struct listener *listener; /* at which other PEs connect to us; may be NULL */
    uint64_t *machines;              /* by PE; NULL if all share one */

    int socket; /* negative if there is no server */
    pthread_t reader;
    bool has_reader;
    _Atomic bool said_leave;
    _Atomic bool closing, disconnected;
    pthread_mutex_t sending, requesting;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    struct notice answer; /* its type is 0 until it has come */
    char *answer_body;
    bool prints_if_server_is_lost;
    bool finishing, running; /* the last fence has been sent, and answered */
    bool was_refused;        /* the server has said that the start has failed */
    bool failed;
    bool gave_up;             /* on a request after the start */
    int closed;               /* 0, or the error that requests give from now on */
    char why[ERROR_TEXT_MAX]; /* its text */
    bool muted;               /* another PE prints that */
    const struct bootstrap_events *events;
    void *user;
    struct departure departure;
    _Atomic bool departed;
    _Atomic uint8_t *states; /* an enum pe_state for each PE */
    uint64_t *notes;         /* by PE, of its farewell; NULL before the first */
    _Atomic bool outlives;
    _Atomic bool excuses_ends; /* this PE is leaving */
};

int client_start(struct bootstrap *bootstrap);
void client_stop(struct bootstrap *bootstrap);

/* An error if the program has closed the socket. Nothing is sent from then on. */
int client_check_socket(const struct bootstrap *bootstrap);

void client_send(struct bootstrap *bootstrap, struct notice header, const void *body);
void client_send_text(struct bootstrap *bootstrap, struct notice header, const char *text);

/* Sends a message and waits for the answer, whose body the caller frees. */
int client_request(struct bootstrap *bootstrap, struct notice header, const void *body,
                   char **answer, size_t *bytes);

/* Waits until the server has sent its last message, or the instance has failed. Returns false at
 * the deadline. */
bool client_await_close(struct bootstrap *bootstrap, int64_t deadline);

/* Ends the waits for the server, since the instance has failed. */
void client_note_failure(struct bootstrap *bootstrap);

/* 0 while the connection is open and the start is not cancelled; else an error with its text. */
int client_status(struct bootstrap *bootstrap);

struct hub_hello client_hello(const struct bootstrap_plan *plan);
