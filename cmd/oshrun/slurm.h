/* The Slurm allocation in which oshrun runs, and srun's flags for a job in it. */
#pragma once

#include "options.h"

struct slurm_allocation {
    int nodes;             /* 0 outside an allocation, and in one task of several */
    int tasks;             /* as many as were asked for, or else one for each node */
    int cpus, fewest_cpus; /* in all, and on one node; 0 if unknown */
    bool is_this_node;     /* it consists of the machine that we run on */
};

struct slurm_allocation slurm_allocation(void);

/* `mpi` is the value for --mpi. */
void slurm_add_flags(struct words *command, const struct options *options,
                     const struct slurm_allocation *allocation, const char *mpi);
