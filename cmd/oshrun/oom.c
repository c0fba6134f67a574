#include "oom.h"

#include "base/clock.h"
#include "base/system.h"

#include <stdio.h>

/* A kill stays recent for one to two periods: a large process takes seconds to die. */
#define SAMPLE_PERIOD (15 * SECOND)

static struct oom_kills older, newer;

int64_t oom_sample(void)
{
    static int64_t due;
    if (clock_now() < due)
        return due;
    struct oom_kills now = system_oom_kills();
    older = due ? newer : now;
    newer = now;
    return due = clock_deadline(SAMPLE_PERIOD);
}

const char *oom_cause(void)
{
    static char text[160];
    struct oom_kills now = system_oom_kills();
    size_t limit = system_memory_limit();
    if (now.in_group <= older.in_group && now.in_machine <= older.in_machine)
        return NULL;
    /* Either the PE had moved to another group, or the victim was not of this job. */
    if (now.in_group >= 0 && now.in_group == older.in_group)
        return "perhaps memory ran out, as the kernel has just killed a process of another "
               "control group for that";
    snprintf(text, sizeof text, "memory ran out (%s %zu MiB); use less, or give the job more",
             limit < system_memory_total() ? "the control group allows" : "the machine has",
             limit / MIB);
    return text;
}
