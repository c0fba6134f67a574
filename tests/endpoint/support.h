/* What the tests of endpoints share. */
#pragma once

#include "folders.h"
#include "listed.h"

#include <errno.h>
#include <shmemx.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* How two endpoints of this machine are made to reach each other. */
enum way { WAY_ONE_COPY, WAY_RING, WAY_TCP, WAY_RDMA };

#define CHECK_OK(call) check_status(call, 0, "", #call, __FILE__, __LINE__)
#define CHECK_REFUSED(call, code, words)                                                           \
    check_status(call, -(code), words, #call, __FILE__, __LINE__)

void check_status(int status, int wanted, const char *words, const char *call, const char *file,
                  int line);

/* Skips the test unless this is the machine of scripts/guest, whose device leads nowhere. */
void require_way(enum way way);

#define TEST_ON(way, suffix, name)                                                                 \
    LISTED_TEST(name##_##suffix)                                                                   \
    {                                                                                              \
        require_way(way);                                                                          \
        name(way);                                                                                 \
    }

#define TEST_ON_EACH_WAY(name)                                                                     \
    static void name(enum way way);                                                                \
    TEST_ON(WAY_ONE_COPY, by_one_copy, name)                                                       \
    TEST_ON(WAY_RING, by_ring, name)                                                               \
    TEST_ON(WAY_TCP, by_tcp, name)                                                                 \
    TEST_ON(WAY_RDMA, by_rdma, name)                                                               \
    static void name(enum way way)

shmemx_endpoint_t endpoint_on(enum way way);

/* An address or a descriptor, to keep or to send. */
struct blob {
    size_t bytes;
    char data[128];
};

struct blob address_of(shmemx_endpoint_t endpoint);
struct blob descriptor_of(shmemx_region_t region);
shmemx_peer_t connect_to(shmemx_endpoint_t endpoint, const struct blob *address);
shmemx_access_t access_of(void *local, size_t bytes, const struct blob *descriptor);

bool all_are(const void *memory, size_t bytes, int value);
int count_mappings(const char *name);

/* A scenario of this program in another process, with a socket to it. */
struct child {
    pid_t pid;
    int socket;
};

/* The number under which the scenario finds its end of the socket. */
#define PARENT 3

/* `wrapper` is a command that runs the program, or NULL. */
struct child child_start(const char *scenario, const char *const *wrapper);
void child_stop(struct child child);
void child_kill(struct child child);
/* The child must exit with status 0. */
void child_finish(struct child child);

#define TELL(socket, value) CHECK(write(socket, &(value), sizeof(value)) == sizeof(value))
#define HEAR(socket, value) (read(socket, &(value), sizeof(value)) == sizeof(value))

/* Fails unless the condition comes true within a minute. */
#define AWAIT(condition)                                                                           \
    for (int tries_ = 0; !(condition); tries_++, usleep(1000))                                     \
    CHECK(tries_ < 60000)
