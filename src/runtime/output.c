#include "runtime/output.h"

#include "base/clock.h"
#include "base/system.h"

#include <limits.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <unistd.h>
#include <wchar.h>

#define LOCK_TIME (20 * MILLISECOND)

/* A stream that has a buffer before its first use has been through setvbuf(). */
static bool has_default_buffer(FILE *stream)
{
    size_t size = __fbufsize(stream);
    int width = fwide(stream, 0);
    return !__flbf(stream) && (width ? width < 0 && size > 1 && size <= BUFSIZ : !size);
}

static void buffer_by_lines(void)
{
    /* A pipe takes this much in one piece. */
    static char buffer[PIPE_BUF];
    if (!system_lock_stream(stdout, LOCK_TIME))
        return;
    /* Naming a buffer flushes the old one. Without that, puts() would go on filling it. */
    if (fileno(stdout) == STDOUT_FILENO && has_default_buffer(stdout))
        setvbuf(stdout, buffer, _IOLBF, sizeof buffer);
    funlockfile(stdout);
}

void output_watch(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, buffer_by_lines);
}
