/* The launcher's command line. */
#pragma once

#include "binding.h"
#include "hosts.h"
#include "words.h"

struct options {
    int npes; /* 0 if only a Slurm allocation can tell */
    int spares;
    struct hosts hosts; /* those that get PEs; none if none were named */
    int per_host;       /* 0 if not given */
    bool in_turn;       /* consecutive PEs go to different hosts */
    const char *map_by; /* as given, if it says more than the fields above; else NULL */
    bool by_part;       /* that names a part of a host, such as a socket, or a count for each */
    struct binding binding;
    bool as_root;
    struct words exported; /* the names given to -x */
    struct words mca;      /* flags for mpirun, with their values */
    char **command;
};

/* Exits after --help or a mistake. Options that are settings go into the environment. */
void options_parse(struct options *options, int argc, char **argv);
