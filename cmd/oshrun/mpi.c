#include "mpi.h"

#include "base/error.h"
#include "base/settings.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Open MPI stops at a component that it cannot find, and prints its name. Commas would part it. */
#define OPEN_MPI_VARIABLE "OMPI_MCA_hook"
#define OPEN_MPI_COMPONENT "none. " MPI_REMEDY " " MPI_ALONE_HINT

/* A shell script names descriptors up to 9, and must not write to ours by chance. */
#define SOCKET_LEAST 100

/* MPICH looks here only if it has found no launcher. It stops at a text that has no colon, and
 * prints it. */
#define MPICH_VARIABLE "PMI_PORT"
#define MPICH_ADDRESS                                                                              \
    "none. start this MPI program with its own mpiexec, or in Slurm set SLURM_MPI_TYPE=pmi2; "     \
    "under this launcher every PE would be rank 0 of 1 " MPI_ALONE_HINT

/* Open MPI 5 speaks only PMIx. Earlier versions, which either speak PMI-2 or fail by themselves,
 * lack this kind of component. */
#define OPEN_MPI_5_VARIABLE "OMPI_MCA_accelerator"

static bool unset_if_ours(const char *variable, const char *ours)
{
    const char *value = getenv(variable);
    return value && !strcmp(value, ours) && !unsetenv(variable);
}

void mpi_allow(void)
{
    if (unset_if_ours(OPEN_MPI_VARIABLE, OPEN_MPI_COMPONENT))
        unsetenv("PMI_FD");
    unset_if_ours(MPICH_VARIABLE, MPICH_ADDRESS);
    unset_if_ours(OPEN_MPI_5_VARIABLE, OPEN_MPI_COMPONENT);
}

void mpi_forbid_unsuited(bool has_pmix)
{
    if (has_pmix)
        settings_export(MPICH_VARIABLE, MPICH_ADDRESS);
    else
        settings_export(OPEN_MPI_5_VARIABLE, OPEN_MPI_COMPONENT);
}

/* MPICH greets its launcher on the socket in PMI_FD, and waits. All PEs share this one. */
int mpi_forbid(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return error_set_errno("cannot open a local socket; check 'ulimit -n'");
    int theirs = fcntl(ends[1], F_DUPFD, SOCKET_LEAST);
    if (theirs < 0 && (theirs = dup(ends[1])) < 0)
        return error_set_errno("cannot open a local socket; check 'ulimit -n'");
    close(ends[1]);
    settings_export("PMI_FD", "%d", theirs);
    settings_export(OPEN_MPI_VARIABLE, OPEN_MPI_COMPONENT);
    /* These would be an outer launcher's, and no longer belong to the socket. */
    unsetenv("PMI_RANK");
    unsetenv("PMI_SIZE");
    return ends[0];
}
