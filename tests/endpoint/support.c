#include "support.h"

#include <fcntl.h>
#include <net/if.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define GUEST_INTERFACE "roce0"

void check_status(int status, int wanted, const char *words, const char *call, const char *file,
                  int line)
{
    if (status == wanted && strstr(shmemx_error_text(), words))
        return;
    fprintf(stderr, "%s:%d: %s gave %d, not %d with '%s': %s\n", file, line, call, status, wanted,
            words, shmemx_error_text());
    _exit(CHECK_FAILED);
}

void require_way(enum way way)
{
    SKIP_IF(way == WAY_RDMA &&
                (!if_nametoindex(GUEST_INTERFACE) || access("/sys/class/infiniband/rxe0", F_OK)),
            "it needs the RDMA device of scripts/guest");
}

shmemx_endpoint_t endpoint_on(enum way way)
{
    shmemx_endpoint_attr_t attr = {.interface = way == WAY_RDMA ? GUEST_INTERFACE : "lo",
                                   .flags = way >= WAY_TCP ? SHMEMX_ENDPOINT_NO_SHARED_MEMORY : 0};
    shmemx_endpoint_t endpoint;
    setenv("ISOMEM_TEST_FLIP", way == WAY_RING ? "8" : "0", true);
    CHECK_OK(shmemx_endpoint_create(&attr, &endpoint));
    return endpoint;
}

struct blob address_of(shmemx_endpoint_t endpoint)
{
    struct blob blob = {0};
    const void *data = shmemx_endpoint_address(endpoint, &blob.bytes);
    memcpy(blob.data, data, blob.bytes);
    return blob;
}

struct blob descriptor_of(shmemx_region_t region)
{
    struct blob blob = {0};
    const void *data = shmemx_region_descriptor(region, &blob.bytes);
    memcpy(blob.data, data, blob.bytes);
    return blob;
}

shmemx_peer_t connect_to(shmemx_endpoint_t endpoint, const struct blob *address)
{
    shmemx_peer_t peer;
    CHECK_OK(shmemx_endpoint_connect(endpoint, address->data, address->bytes, &peer, NULL));
    return peer;
}

shmemx_access_t access_of(void *local, size_t bytes, const struct blob *descriptor)
{
    return (shmemx_access_t){.local = local,
                             .local_bytes = bytes,
                             .descriptor = descriptor->data,
                             .descriptor_bytes = descriptor->bytes};
}

bool all_are(const void *memory, size_t bytes, int value)
{
    const unsigned char *at = memory;
    return !bytes || (*at == value && !memcmp(at, at + 1, bytes - 1));
}

int count_mappings(const char *name)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[1024];
    int count = 0;
    CHECK(maps);
    while (fgets(line, sizeof line, maps))
        count += strstr(line, name) != NULL;
    fclose(maps);
    return count;
}

struct child child_start(const char *scenario, const char *const *wrapper)
{
    const char *command[16] = {0};
    size_t count = 0;
    while (wrapper && *wrapper)
        command[count++] = *wrapper++;
    command[count++] = self_path();
    command[count] = scenario;
    int ends[2];
    CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], PARENT);
    struct child child = {.socket = ends[0]};
    CHECK(!posix_spawnp(&child.pid, command[0], &actions, NULL, (char **)command, environ));
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    return child;
}

void child_stop(struct child child)
{
    int status = 0;
    CHECK(!kill(child.pid, SIGSTOP));
    CHECK(waitpid(child.pid, &status, WUNTRACED) == child.pid && WIFSTOPPED(status));
}

void child_kill(struct child child)
{
    int status = 0;
    CHECK(!kill(child.pid, SIGKILL));
    CHECK(waitpid(child.pid, &status, 0) == child.pid && WIFSIGNALED(status));
    close(child.socket);
}

void child_finish(struct child child)
{
    int status = 1;
    close(child.socket);
    CHECK(waitpid(child.pid, &status, 0) == child.pid);
    CHECK_EQUAL(status, 0);
}
