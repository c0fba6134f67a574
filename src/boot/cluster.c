#include "boot/cluster.h"

#include "base/error.h"
#include "base/plugin.h"
#include "base/settings.h"
#include "base/system.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Kept, so that a later init need not ask again. */
static struct {
    int pe, npes;
    struct invitation invitation;
    pid_t opener;
    const struct cluster_operations *_Atomic open;
} known;

void cluster_leave(void)
{
    const struct cluster_operations *pmix = atomic_exchange(&known.open, NULL);
    if (pmix && known.opener == getpid())
        pmix->close();
}

static void invite(struct invitation *invitation, bool one_machine)
{
    struct address local;
    address_random(&local);
    memcpy(invitation->address, local.text, sizeof local.text);
    secret_make_text(invitation->key);
    if (one_machine)
        return;
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    struct sockaddr_in any = {.sin_family = AF_INET};
    int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (!bind(probe, (struct sockaddr *)&any, sizeof any))
        getsockname(probe, (struct sockaddr *)&any, &(socklen_t){sizeof any});
    system_descriptor_close(probe);
    snprintf(invitation->address, sizeof invitation->address, "tcp://%s:%d", host,
             ntohs(any.sin_port));
}

static int ask_launcher(const char *address)
{
    const struct cluster_operations *pmix = plugin_load("pmix");
    if (!pmix)
        return error_set(ENOTSUP,
                         "a start by mpirun or srun needs PMIx, but %s; install PMIx with its "
                         "headers and build isomem again",
                         error_text());
    int npes, neighbours;
    const char *fault = pmix->open(&known.pe, &npes, &neighbours);
    if (!fault) {
        /* It stays open: Open MPI cannot start in a process that has closed it. */
        known.opener = getpid();
        known.open = pmix;
        atexit(cluster_leave);
    }
    if (!fault && known.pe == 0) {
        invite(&known.invitation, neighbours == npes);
        if (*address)
            snprintf(known.invitation.address, ADDRESS_TEXT_MAX, "%s", address);
    }
    if (fault || (fault = pmix->broadcast(&known.invitation)))
        return error_set(
            ECOMM,
            "PMIx failed with %s; the launcher and isomem must use compatible versions of it",
            fault);
    known.invitation.address[ADDRESS_TEXT_MAX - 1] = known.invitation.key[SECRET_TEXT_MAX - 1] =
        '\0';
    known.npes = npes;
    return 0;
}

int cluster_find(struct meeting *meeting)
{
    if (!getenv("PMIX_RANK")) {
        /* Each process would otherwise run alone, as PE 0 of 1. */
        const char *size = getenv("PMI_SIZE");
        int npes;
        return size && settings_parse_int(size, 2, JOB_PES_MAX, &npes)
                   ? error_set(ENOTSUP,
                               "this launcher started %d processes with PMI, and isomem needs "
                               "PMIx; use srun --mpi=pmix, Open MPI's mpirun, or oshrun",
                               npes)
                   : 0;
    }
    int status = known.npes ? 0 : ask_launcher(meeting->address);
    meeting->pe = known.pe;
    meeting->npes = known.npes;
    meeting->address = known.invitation.address;
    meeting->key = known.invitation.key;
    meeting->one_stream = true;
    return status;
}
