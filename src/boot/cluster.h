/* A start by mpirun or srun. PMIx tells us who we are and carries the meeting's address from PE 0;
 * from there on it is a start like any by hand. */
#pragma once

#include "boot/link.h"
#include "boot/message.h"

/* What PE 0 tells the others. */
struct invitation {
    char address[ADDRESS_TEXT_MAX];
    char key[SECRET_TEXT_MAX];
};

/* What the PMIx plugin does. Each call returns NULL, or what went wrong. */
struct cluster_operations {
    const char *(*open)(int *pe, int *npes, int *neighbours);
    /* Collective: sends PE 0's invitation to all. */
    const char *(*broadcast)(struct invitation *invitation);
    void (*close)(void);
};

/* Fills in the numbers, address and key if a cluster launcher started this process, and otherwise
 * leaves them alone. */
int cluster_find(struct meeting *meeting);

/* Tells the launcher that this process is about to exit on purpose. */
void cluster_leave(void);
