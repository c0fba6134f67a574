/* What a PE and its server say to each other. The server is the job's hub, or under PMI the PE's
 * own node of the tree.
 *
 *   server: CHALLENGE    PE: HELLO    server: WELCOME, DENIED or REFUSE
 *   PE: FENCE or GATHER               server: the same, once all PEs have sent theirs
 *   PE: LEAVE                         server: RELEASE, once all have left
 *
 * Either side may send REFUSE, which fails everyone's start, or END, which ends the job. Every
 * supported processor is little-endian, so structures travel as they are. */
#pragma once

#include "base/platform.h"

#define NOTICE_BODY_MAX 8192 /* towards a server */
#define NOTICE_PROTOCOL 3

enum notice_type {
    NOTICE_CHALLENGE = 0x69736f01, /* body: nonce */
    NOTICE_HELLO,                  /* body: struct hub_hello */
    NOTICE_WELCOME,                /* body: the server's proof */
    NOTICE_DENIED,                 /* the key is wrong */
    NOTICE_GATHER,                 /* body: our part; the answer has every PE's */
    NOTICE_TIMED_OUT, /* the sender's time is up: the server refuses, and names who is missing */
    NOTICE_REFUSE,    /* body: text */
    NOTICE_END,       /* value: status; body: text, empty for an exit that was asked for */
    NOTICE_WAITING,   /* answers END; body: the call that the sender was waiting in */
    NOTICE_LEAVE,     /* value: the status of an exit without finalize, or LEAVE_FINALIZED */
    NOTICE_GONE,      /* value: a PE that is exiting without finalize; flags: its status */
    NOTICE_RELEASE,
    NOTICE_FENCE,   /* body: 64-bit words; the answer has the least of each over all PEs */
    NOTICE_PUT,     /* body: a key, a zero byte and the value */
    NOTICE_GET,     /* value: a PE; body: a key. The answer has the value, empty if there is none */
    NOTICE_EXITING, /* the sender is running its exit handlers, so the launcher must not kill it */
    /* The rest serve instances whose errors are returned. Each of the next three fails the
     * instance, and has the reason as its body. */
    NOTICE_FAIL,     /* value: an errno */
    NOTICE_LOST,     /* value: a PE that died */
    NOTICE_ABORTED,  /* value: a PE that dropped the instance, and is about to hang up */
    NOTICE_FAREWELL, /* the sender leaves alone; the hub answers it, and if it is PE 0, all PEs */
    NOTICE_STANDING, /* membership/protocol.h describes the rest */
    NOTICE_ENDED,
    NOTICE_NEWS,
    NOTICE_TALLY,
    NOTICE_PLACEMENT,
    NOTICE_CANCEL,
    NOTICE_SPARE,
    NOTICE_WANTED,
    NOTICE_GRANTED,
    NOTICE_LAST = NOTICE_GRANTED
};

#define LEAVE_FINALIZED (-1)
/* In place of the status in NOTICE_GONE: the PE did call finalize, but could not carry it out. */
#define GONE_WITH_FINALIZE 0x100

enum notice_flag {
    FLAG_PRINT = 1, /* print the text; on GATHER, print the reason if the hub itself is lost */
    FLAG_LOST = 2,  /* END is for a PE that died */
};

struct notice {
    uint32_t type;
    int32_t value;
    uint32_t flags;
    uint32_t length; /* of the body that follows */
};

struct secret {
    uint64_t words[2];
};

/* With this as its PE count, a hello comes from a process that is outside the launcher's instance.
 */
#define HELLO_NO_MEMBER 0

struct hub_hello {
    struct secret proof; /* of the challenge and the fields below */
    struct secret nonce; /* for the server's proof */
    uint64_t stream;     /* equal for PEs whose standard error is the same file */
    int32_t protocol, pe, npes;
    int32_t returns_errors; /* the sender's instance goes on without a lost PE */
};

#define SECRET_TEXT_MAX 40

/* A random key for a job. */
void secret_make_text(char text[SECRET_TEXT_MAX]);

struct secret secret_from_text(const char *text);
struct secret secret_random(void);
bool secret_equal(struct secret a, struct secret b);

struct secret notice_client_proof(struct secret key, struct secret challenge,
                                  const struct hub_hello *hello);
struct secret notice_server_proof(struct secret key, struct secret nonce);

/* What became of a peer whose connection failed with this errno, as in "PE 1 ...". */
const char *notice_loss_text(int reason);

/* These return 0 or -errno, and leave no error text. */
int notice_send(int socket, struct notice header, const void *body);
int notice_send_text(int socket, struct notice header, const char *text);
int notice_read(int socket, void *out, size_t bytes, int64_t deadline);

/* True if a message of up to 2 KiB can be sent without waiting. A stopped process reads nothing, so
 * whoever may have many messages for one asks this first. */
bool notice_has_room(int socket);

/* Reads a message of up to `most` bytes. The caller frees the body, which ends in a zero byte. */
int notice_receive(int socket, struct notice *header, char **body, size_t most, int64_t deadline);

/* The client's half of the greeting, in which each side proves the key to the other. The caller
 * fills in the hello from `stream` on, except for the protocol. -EACCES means that the keys differ.
 */
int notice_greet(int socket, const char *key, struct hub_hello hello, int64_t deadline);

/* Lowers each of the words in `least` to the one in `body`, which need not be aligned. */
void notice_take_least(void *least, const char *body, size_t bytes);
