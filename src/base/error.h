/* Errors. A function that can fail leaves its reason with error_set() and returns a negative
 * errno; the front prints it. Misuse that has no error return goes to error_fatal(). */
#pragma once

#include "base/platform.h"

#define ERROR_TEXT_MAX 1024
#define ERRNO_MOST 4095

/* Lets a higher layer say who we are and take the rest of the job down with us. */
struct error_hooks {
    int (*pe)(void);                               /* negative if unknown */
    void (*end_job)(int status, const char *text); /* returns if there is no one to tell */
    bool (*is_outlived)(void);                     /* the other PEs go on if this process is lost */
    void (*add_line)(const char *call, char *text, size_t room); /* where a fatal call was made */
};

void error_install(const struct error_hooks *hooks);

/* Keeps the reason for this thread and returns -code. */
int error_set(int code, const char *format, ...) PRINTF_LIKE(2, 3);

/* The same, with errno as the code and its text appended. */
int error_set_errno(const char *format, ...) PRINTF_LIKE(1, 2);

/* Says that this thread's reason has been printed, here or by a PE that shares our stream. */
void error_mute(void);

const char *error_text(void);

/* Prints this thread's reason if `status` is an error, and returns `status`. */
int error_report(const char *call, int status);

void error_warn(const char *call, const char *format, ...) PRINTF_LIKE(2, 3);

_Noreturn void error_fatal(const char *call, const char *format, ...) PRINTF_LIKE(2, 3)
    __attribute__((cold));

/* For a process that has run out of memory or descriptors. That is no mistake of the job's, so
 * where the other PEs go on without a lost one, only this process ends, by SIGKILL. */
_Noreturn void error_exhausted(const char *call, const char *format, ...) PRINTF_LIKE(2, 3)
    __attribute__((cold));

/* Prints "isomem: TEXT" as one write, so that lines of different PEs do not mix. */
void error_print(const char *text);

/* calloc() for small records whose absence leaves no way to go on. */
void *error_calloc(size_t count, size_t size, const char *call);
