/* For cmocka tests that watch processes from outside. A test program is also the program under
 * test: started with a scenario's name, it runs that scenario instead of the tests.
 *
 *     SCENARIO(bad_pe) { shmem_init(); shmem_int_p(&x, 1, 9); }
 *
 *     static void a_bad_pe_is_named(void **state)
 *     {
 *         assert_reported(job_run(2, "bad_pe", NULL), "shmem_int_p", "PE 9");
 *     }
 *
 *     int main(int argc, char **argv)
 *     {
 *         scenario_dispatch(argc, argv);
 *         ...
 */
#pragma once

#include "check.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* cmocka gives 0 for skipped tests. These give ctest's status for them, unless one has failed. */
#define STATUS_SKIPPED 77
#undef skip
#define skip() (tests_skipped++, _skip(__FILE__, __LINE__))
#define _cmocka_run_group_tests(...) tests_status(_cmocka_run_group_tests(__VA_ARGS__))

extern int tests_skipped;
int tests_status(int failed);

#define TEST(name) static void name(__attribute__((unused)) void **state)

#define SCENARIO(name)                                                                             \
    static void scenario_##name(void);                                                             \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        scenario_register(#name, scenario_##name);                                                 \
    }                                                                                              \
    static void scenario_##name(void)

void scenario_register(const char *name, void (*run)(void));

/* Does not return if the command line names a scenario. */
void scenario_dispatch(int argc, char **argv);

/* The path of this test program. */
const char *self_path(void);

/* A list of texts that ends in NULL. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

#define OUTPUT_MAX (1 << 20)

/* Records are reused after 64 more processes have been started. */
struct process {
    pid_t pid;
    int files[2];
    int status; /* the exit status, or 128 + the signal */
    char out[OUTPUT_MAX], err[OUTPUT_MAX];
};

/* `environment` holds NAME=VALUE texts to add, and may be NULL. Standard input is empty. */
struct process *process_start(const char *const *command, const char *const *environment);

/* Fails the test, and kills the process, if it is still running after a minute. */
struct process *process_finish(struct process *process);

/* Waits until the running process has printed `text` on standard output. */
void process_await_output(struct process *process, const char *text);

struct process *process_run(const char *const *command, const char *const *environment);

/* Runs a scenario under oshrun. */
struct process *job_start(int npes, const char *scenario, const char *const *environment);
struct process *job_run(int npes, const char *scenario, const char *const *environment);

/* A loopback address with a port that is kept for this test: "tcp://127.0.0.1:PORT". */
const char *free_address(void);

/* Starts one PE of a scenario by hand. */
struct process *hand_start(int pe, int npes, const char *address, const char *scenario,
                           const char *const *environment);

int count_text(const char *text, const char *wanted);

/* Status 0, and nothing on standard error. */
void assert_clean(const struct process *process);

void assert_words(const char *text, const char *const *words);
#define assert_contains(text, ...) assert_words(text, WORDS(__VA_ARGS__))

/* A failure with exactly one message from isomem, which holds all the words. */
void assert_reported_words(const struct process *process, const char *const *words);
#define assert_reported(process, ...) assert_reported_words(process, WORDS(__VA_ARGS__))
