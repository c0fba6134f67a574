/* What the tests of whole jobs share. */
#pragma once

#include "listed.h"

#include <shmemx.h>

#define OSHRUN (BIN_DIR "/oshrun")
#define BY_HAND_MOST 4

/* Starts all PEs of a scenario without the launcher, the last first. */
void by_hand_start(struct process **pes, int npes, const char *scenario,
                   const char *const *environment);
void by_hand_run(struct process **pes, int npes, const char *scenario,
                 const char *const *environment);

/* The scenario succeeds in silence, with the launcher and without. */
void assert_works(int npes, const char *scenario, const char *const *environment);

/* The scenario "ring": each PE puts to the next one's heap and globals. */
void ring_check(void);

/* Whether the environment has NAME=value. */
bool setting_is(const char *name, const char *value);

/* The number in a variable, which must be set. */
int number_in(const char *variable);

/* Waits until the process's first thread has that letter in ps: 'S' for asleep, 'T' for stopped. */
void await_process_state(pid_t process, char wanted);

/* Prints a line at once. */
#define SAY(...) CHECK(dprintf(STDOUT_FILENO, __VA_ARGS__) > 0)

_Noreturn void compute_for_ever(void);
