/* The operations of pmi.h by PMI-1, which MPICH's and Intel's mpiexec, Flux and srun --mpi=pmi2
 * offer. The launcher leaves a socket open, and names it in PMI_FD. */
#pragma once

#include "boot/pmi.h"

extern const struct pmi_ops pmi1_ops;

/* True if the variables say that this process is one of several, whatever became of the socket. */
bool pmi1_is_announced(void);

/* True if the launcher's socket is still open as well. */
bool pmi1_is_offered(void);

/* Reads a PMI_process_mapping, which gives each PE the number of its machine. Returns false for
 * any other text. */
bool pmi1_parse_mapping(const char *text, int npes, int *machines);
