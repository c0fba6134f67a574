/* Every environment variable that isomem reads, in one table. */
#pragma once

#include "base/platform.h"

#include <stdio.h>

#define JOB_PES_MAX (1 << 20)

enum choice { CHOICE_OFF, CHOICE_ON, CHOICE_AUTO };
enum chip { CHIP_NONE, CHIP_A2, CHIP_A3, CHIP_ASCEND950 };

/* Texts are trimmed copies, empty when unset. Spans of time are in nanoseconds. */
#define SETTING_TEXT_MAX 320

struct network_setting {
    enum { NETWORK_AUTO, NETWORK_TCP, NETWORK_UCX } kind;
    char interface[16]; /* for TCP; may be empty */
};

/* Both are 0 where the system chooses. */
struct port_range {
    int first, last;
};

/* Ways that suit only some calls or processors. Tests flip them, so that both sides run anywhere.
 */
enum shortcut {
    SHORTCUT_SMALL = 1, /* small collectives ride on a sync, and small messages skip the matcher */
    SHORTCUT_PAIR = 2,  /* few members share a line, greet with data, or go pairwise */
    SHORTCUT_LENDING = 4,   /* a neighbour reads mapped memory in place */
    SHORTCUT_READING = 8,   /* the kernel copies from a neighbour's private memory */
    SHORTCUT_DIRTYING = 16, /* see message/cache.h */
    SHORTCUT_PATIENCE = 32, /* only a long wait searches for deadlocks */
    SHORTCUT_UNASKED = 64,  /* a message may leave before its receive is posted */
};

struct settings {
    size_t heap_size; /* SIZE_MAX when unset */
    bool sparse_heap;
    bool version, info, debug;
    enum choice engine_thread;
    char address[SETTING_TEXT_MAX];
    int pe, npes; /* negative when unset */
    char job_key[SETTING_TEXT_MAX];
    char session[SETTING_TEXT_MAX];
    int64_t init_timeout, link_timeout;
    int node_size;
    struct network_setting network;
    struct port_range ports;
    enum choice rdma;
    bool run_alone, mpi_alone;
    char launcher[SETTING_TEXT_MAX];
    int64_t hang_timeout;
    bool hang_abort, check;
    int check_seed;
    enum chip chip;
    bool profile;
    char profile_html[SETTING_TEXT_MAX], trace[SETTING_TEXT_MAX];
    size_t trace_limit;
    int64_t cuda_timeout;
    int shuffle_seed;
    bool shuffle_ignores_fences;
    bool emulates_rdma;
    int flipped; /* shortcuts */
};

/* Reads the environment. After an error the other settings are still filled in. */
int settings_load(struct settings *settings);

/* Lists each setting with its value and meaning. */
void settings_print(FILE *out);

/* Warns of ISOMEM_ variables that are not in the table. */
void settings_warn_unknown(const char *call);

/* The number in a launcher's variable, or `fallback` unless that is set and at least `least`. */
int settings_variable_int(const char *name, int least, int fallback);

/* Folds a variable into a hash, if it is set. */
uint64_t settings_hash_variable(uint64_t hash, const char *name);

/* Sets a variable for the process's children, and for its next program. Unlike setenv(), it frees
 * nothing that a getenv() in another thread may be reading. */
void settings_export(const char *name, const char *format, ...) PRINTF_LIKE(2, 3);

/* The table's parsers, for command lines. They return false for bad text. */
bool settings_parse_size(const char *text, size_t *size);
bool settings_parse_int(const char *text, int least, int most, int *value);
