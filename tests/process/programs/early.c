#include "early.h"

#include <pthread.h>

__attribute__((constructor)) static void start(void) { program_start_early(); }

void early_on_fork(void (*in_child)(void)) { pthread_atfork(NULL, NULL, in_child); }
