/* The table of long waits. A thread enters it only after it has slept for a while, and from then on
 * updates its row before each sleep. There is one table for each machine. */
#pragma once

#include "check/checker.h"

#include <sys/types.h>

#define HANG_ROWS_PER_PE 1088 /* the largest kernel, and some threads */

struct hang_row {
    _Atomic int64_t since;      /* 0 if the row is free */
    _Atomic int64_t updated_at; /* before `since` until the row is filled in */
    _Atomic int64_t expires_at; /* a loop of polls does not say when it ends */
    _Atomic pid_t thread;
    _Atomic uint64_t waves; /* for probe.c: as when the thread last asked */
    _Atomic bool lock;      /* guards the rest */
    struct hang_facts {
        uint64_t version; /* changes with the wait, and with what it is missing */
        int64_t tested_after;
        int block; /* negative in host code */
        bool has_deadline, has_dependencies, polls;
        bool is_isolated; /* it can fail apart from the instance */
        bool is_sliced;   /* an interpreter makes one wait of these polls */
        bool is_endless;  /* and gives that no deadline */
        unsigned site;
        uint64_t symaddr; /* of the awaited object, or SYMADDR_NONE */
        char text[208];
    } facts;
};

struct hang_pe {
    _Atomic int used; /* rows that have ever been taken */
    /* deadlock.c: no thread could move from the first time to the second. */
    _Atomic int64_t stuck_since, stuck_until;
    struct hang_row rows[HANG_ROWS_PER_PE];
};

struct hang_control {
    _Atomic int tables; /* printed so far */
    _Atomic int64_t printed_at;
    _Atomic bool ending;
    struct hang_pe pes[];
};

size_t hang_control_bytes(int count);
void hang_open(struct checker *checker);

/* Runs before each sleep of a program's wait, and now and then in a loop of polls. Prints the table
 * when the wait has lasted too long, and raises a failure then if the settings say so. */
void hang_before_sleep(struct instance *instance, struct wait *wait, int64_t now);

/* Returns false if the row shows no wait. */
bool hang_read(const struct hang_row *row, struct hang_facts *facts);

static inline struct hang_pe *hang_own_table(const struct checker *checker)
{
    return &checker->hangs->pes[checker->space->local_rank];
}

/* NULL if the thread has none. */
struct hang_row *hang_row_of(struct hang_pe *table, pid_t thread);

/* This PE's lines of the table, each after a line break. */
void hang_describe_pe(struct checker *checker, char *text, size_t room);

void hang_print(struct checker *checker, const char *heading);
