#include "base/error.h"

#include "base/cancel.h"
#include "base/exit.h"
#include "base/system.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "isomem: "

static const struct error_hooks *hooks;

/* Behind a pointer: a library loaded by dlopen() gets very little thread-local space. */
struct reason {
    bool muted;
    char text[ERROR_TEXT_MAX];
};

static pthread_key_t reason_key;

static void reason_key_create(void) { system_key_create(&reason_key, free); }

static struct reason *reason_of_thread(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, reason_key_create);
    struct reason *reason = pthread_getspecific(reason_key);
    if (!reason) {
        reason = error_calloc(1, sizeof *reason, "isomem");
        pthread_setspecific(reason_key, reason);
    }
    return reason;
}

void error_install(const struct error_hooks *installed) { hooks = installed; }

static char *reason_format(const char *format, va_list values)
{
    /* The values may include the reason that this one replaces. */
    struct reason fresh = {.muted = false};
    vsnprintf(fresh.text, sizeof fresh.text, format, values);
    struct reason *reason = reason_of_thread();
    *reason = fresh;
    return reason->text;
}

int error_set(int code, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    reason_format(format, values);
    va_end(values);
    return -code;
}

int error_set_errno(const char *format, ...)
{
    int code = errno ? errno : EIO;
    va_list values;
    va_start(values, format);
    const char *text = reason_format(format, values);
    va_end(values);
    return error_set(code, "%s: %s", text, strerror(code));
}

void error_mute(void) { reason_of_thread()->muted = true; }

const char *error_text(void) { return reason_of_thread()->text; }

static void message_format(char *text, const char *call, const char *format, va_list values)
{
    int pe = hooks ? hooks->pe() : -1;
    int used = pe < 0 ? snprintf(text, ERROR_TEXT_MAX, "%s: ", call)
                      : snprintf(text, ERROR_TEXT_MAX, "PE %d: %s: ", pe, call);
    vsnprintf(text + used, ERROR_TEXT_MAX - (size_t)used, format, values);
}

/* Only a table is too long for `line`, so a message needs no malloc(), as after a fork. */
void error_print(const char *text)
{
    char line[sizeof PREFIX + ERROR_TEXT_MAX];
    size_t length = strlen(PREFIX) + strlen(text) + 1;
    char *table = length < sizeof line ? NULL : malloc(length + 1), *whole = table ? table : line;
    snprintf(whole, table ? length + 1 : sizeof line, PREFIX "%s\n", text);
    system_write(STDERR_FILENO, whole, strlen(whole));
    if (table)
        free(table);
}

void error_warn(const char *call, const char *format, ...)
{
    DEFER_CANCELLATION;
    char text[ERROR_TEXT_MAX];
    va_list values;
    va_start(values, format);
    message_format(text, call, format, values);
    va_end(values);
    error_print(text);
}

int error_report(const char *call, int status)
{
    if (status < 0 && !reason_of_thread()->muted)
        error_warn(call, "%s", error_text());
    return status;
}

void error_fatal(const char *call, const char *format, ...)
{
    DEFER_CANCELLATION;
    /* Forty blocks tend to make the same mistake together. The first one speaks. */
    static atomic_flag taken = ATOMIC_FLAG_INIT;
    static THREAD_LOCAL const char *speaking;
    while (!speaking && atomic_flag_test_and_set(&taken))
        pause();

    char text[ERROR_TEXT_MAX];
    va_list values;
    va_start(values, format);
    message_format(text, call, format, values);
    va_end(values);
    if (speaking) {
        /* Ending the job has failed too, so the first reason may have reached nobody. */
        if (strcmp(speaking, text) != 0)
            error_print(speaking);
    } else if (hooks) {
        speaking = text;
        hooks->add_line(call, text + strlen(text), sizeof text - strlen(text));
        hooks->end_job(EXIT_FAILURE, text);
    }
    error_print(text);
    exit_now(EXIT_FAILURE);
}

void error_exhausted(const char *call, const char *format, ...)
{
    DEFER_CANCELLATION;
    char text[ERROR_TEXT_MAX];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    if (hooks && hooks->is_outlived()) {
        error_warn(call, "%s", text);
        exit_flush();
        raise(SIGKILL);
    }
    error_fatal(call, "%s", text);
}

void *error_calloc(size_t count, size_t size, const char *call)
{
    void *memory = calloc(size_max(count, 1), size_max(size, 1));
    if (!memory)
        error_exhausted(call, "no private memory is left for %zu bytes",
                        size_multiply(count, size));
    return memory;
}
