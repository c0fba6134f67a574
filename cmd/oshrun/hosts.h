/* Lists of hosts, and how many PEs each one gets. Bad input ends oshrun with a message. */
#pragma once

#include <stdbool.h>

struct host {
    char *name;
    int slots;     /* a mention that gives no count adds one */
    int max_slots; /* 0: no limit */
    bool counted;  /* some mention gave a count */
    int npes;      /* set by hosts_place() */
};

/* In the order of their first mention. */
struct hosts {
    struct host *list;
    int count;
};

/* Takes "a,b:4". */
void hosts_add_list(struct hosts *hosts, const char *text);

/* Takes the files of Open MPI ("a slots=4"), MPICH ("a:4") and PBS (a line for each slot). */
void hosts_add_file(struct hosts *hosts, const char *path);

/* Requires each of `chosen` to be in `known`, from which it takes the counts that it lacks. */
void hosts_choose(struct hosts *chosen, const struct hosts *known);

/* Gives each host `per_host` PEs, or if that is 0 fills the slots, host by host or `in_turn`, and
 * deals out the rest. Drops the hosts that get none. */
void hosts_place(struct hosts *hosts, int npes, int per_host, bool in_turn);

const char *host_own_name(void);

/* Whether the name or address is this machine's. No name server is asked. */
bool host_is_local(const char *name);
