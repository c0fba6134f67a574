/* What a PE and the job's hub say to each other.
 *
 *   hub: CHALLENGE    PE: HELLO    hub: WELCOME, DENIED or REFUSE
 *   PE: GATHER        hub: GATHER, with everyone's part, once all have sent theirs
 *   PE: LEAVE         hub: RELEASE, once all have left
 *
 * Either side may send REFUSE, which fails everyone's start, or END, which ends the job. Every
 * supported processor is little-endian, so structures travel as they are. */
#pragma once

#include "base/platform.h"

#define MESSAGE_BODY_MAX 8192 /* towards the hub */
#define MESSAGE_PROTOCOL 1

enum message_type {
    MESSAGE_CHALLENGE = 0x69736f01, /* body: nonce */
    MESSAGE_HELLO,                  /* body: struct hello */
    MESSAGE_WELCOME,                /* body: the hub's proof */
    MESSAGE_DENIED,                 /* the key is wrong */
    MESSAGE_GATHER,
    MESSAGE_IMPATIENT, /* the sender's time is up: the hub refuses, and names who is missing */
    MESSAGE_REFUSE,    /* body: text */
    MESSAGE_END,       /* value: status; body: text, empty for an exit that was asked for */
    MESSAGE_WAITING,   /* answers END; body: the call that the sender was waiting in */
    MESSAGE_LEAVE,     /* value: the status of an exit without finalize, or LEAVE_FINALIZED */
    MESSAGE_GONE,      /* value: a PE that is exiting without finalize; flags: its status */
    MESSAGE_RELEASE,
};

#define LEAVE_FINALIZED (-1)

enum message_flag {
    FLAG_SPEAK = 1, /* print the text; on GATHER, speak if the hub is lost */
    FLAG_LOST = 2,  /* END is for a PE that died */
};

struct message {
    uint32_t type;
    int32_t value;
    uint32_t flags;
    uint32_t length; /* of the body that follows */
};

struct secret {
    uint64_t words[2];
};

/* With this as its PE count, a hello comes from a process that only wants to send END. */
#define HELLO_BYSTANDER 0

struct hello {
    struct secret proof; /* of the challenge and the fields below */
    struct secret nonce; /* for the hub's proof */
    uint64_t stream;     /* equal for PEs whose standard error is the same file */
    int32_t protocol, pe, npes, unused;
};

#define SECRET_TEXT_MAX 40

/* A random key for a job. */
void secret_make_text(char text[SECRET_TEXT_MAX]);

struct secret secret_from_text(const char *text);
struct secret secret_random(void);
bool secret_equal(struct secret a, struct secret b);

struct secret message_member_proof(struct secret key, struct secret challenge,
                                   const struct hello *hello);
struct secret message_hub_proof(struct secret key, struct secret nonce);

/* What became of a peer whose connection failed with this errno, as in "PE 1 ...". */
const char *message_loss_text(int reason);

/* These return 0 or -errno, and leave no error text. */
int message_send(int socket, struct message header, const void *body);
int message_send_text(int socket, struct message header, const char *text);
int message_read(int socket, void *out, size_t bytes, int64_t deadline);
