/* A second thread for large copies, since one core cannot fill the memory's bandwidth. It starts
 * when it is first of use, and no copy depends on it turning up. */
#pragma once

#include "base/wait.h"

#include <pthread.h>

/* The copies that are shared at a time. The lock of their pump is held meanwhile. */
#define BATCH_MOST 8

/* It starts zeroed. */
struct helper {
    void (*copy)(void *user, size_t index);
    void *user;
    _Atomic size_t unclaimed, unfinished;
    _Atomic bool is_stopping;
    struct doorbell doorbell;
    bool was_tried, has_thread;
    pthread_t thread;
};

/* Calls `copy` for each index below `count`, on either thread, and returns when all have ended. */
void helper_share(struct helper *helper, size_t count, void (*copy)(void *user, size_t index),
                  void *user);
void helper_stop(struct helper *helper);
