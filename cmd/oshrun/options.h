/* The launcher's command line. */
#pragma once

#include <stdbool.h>

struct options {
    int npes;
    bool bind;
    char **command;
};

/* Exits after --help or a mistake. Options that are settings go into the environment. */
struct options options_parse(int argc, char **argv);
