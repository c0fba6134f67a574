#include "base/sanitizer.h"

#ifdef WITH_THREAD_SANITIZER
#include <pthread.h>

static pthread_mutex_t serving = PTHREAD_MUTEX_INITIALIZER;

void sanitizer_serve_network(bool serves)
{
    (serves ? pthread_mutex_lock : pthread_mutex_unlock)(&serving);
}
#endif
