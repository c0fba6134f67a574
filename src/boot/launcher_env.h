/* Recognizes launchers that offer neither PMIx nor PMI-1, by the variables that they set. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* For a process that is about to run as a job of one PE. Returns 0, or an error with the remedy if
 * a launcher started it as one of several. */
int launcher_env_check(void);

/* A hash of those variables, or 0 if none is set. */
uint64_t launcher_env_hash(void);

/* True if srun started this process, or the script that runs it, as one of several tasks. */
bool launcher_env_is_slurm_task(void);
