/* ThreadSanitizer sees one process. What a thread does for another process is ordered by that one,
 * and would be reported as a race. */
#pragma once

#include <stdbool.h>

#if defined(__SANITIZE_THREAD__)
#define WITH_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define WITH_THREAD_SANITIZER
#endif
#endif

#ifdef WITH_THREAD_SANITIZER
void AnnotateIgnoreWritesBegin(const char *file, int line); /* these cover reads too */
void AnnotateIgnoreWritesEnd(const char *file, int line);

static inline void sanitizer_look_away(bool away)
{
    (away ? AnnotateIgnoreWritesBegin : AnnotateIgnoreWritesEnd)(__FILE__, __LINE__);
}

/* Encloses a thread's accesses for PEs of other machines. */
void sanitizer_serve_network(bool serves);
#else
static inline void sanitizer_look_away(bool away) { (void)away; }
static inline void sanitizer_serve_network(bool serves) { (void)serves; }
#endif

/* Orders the caller after those accesses, where it has heard from a neighbour that they are over.
 */
static inline void sanitizer_follow_network(void)
{
    sanitizer_serve_network(true);
    sanitizer_serve_network(false);
}
