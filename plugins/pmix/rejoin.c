#include "rejoin.h"

#include "base/clock.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* No file system shows this name. A job's name differs from others at its end. */
static struct sockaddr_un name_of(const char *job, long rank)
{
    const size_t job_most = 80;
    size_t length = strlen(job);
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "isomem/pmix/%ld/%s", rank,
             length > job_most ? job + length - job_most : job);
    return name;
}

static bool await_rank(int probe, const char *job, long rank, int64_t deadline)
{
    struct sockaddr_un name = name_of(job, rank);
    while (connect(probe, (const struct sockaddr *)&name, sizeof name)) {
        if (errno != ECONNREFUSED)
            return false;
        if (clock_now() > deadline) {
            errno = ETIME;
            return false;
        }
        clock_sleep(5 * MILLISECOND);
    }
    return true;
}

int rejoin(const char *job, uint32_t rank, const char *peers, int64_t deadline)
{
    struct sockaddr_un name = name_of(job, rank);
    int own = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool all = own >= 0 && probe >= 0 && !bind(own, (const struct sockaddr *)&name, sizeof name);
    for (char *end; all && *peers; peers = *end == ',' ? end + 1 : "")
        all = await_rank(probe, job, strtol(peers, &end, 10), deadline);
    int reason = errno;
    close(probe);
    if (!all)
        close(own);
    errno = reason;
    return all ? own : -1;
}
