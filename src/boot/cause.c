#include "boot/cause.h"

#include "boot/client.h"

#include <stdio.h>

void cause_describe(struct cause *cause, const struct bootstrap *bootstrap, int code,
                    const char *text)
{
    *cause = (struct cause){.code = code};
    snprintf(cause->text, sizeof cause->text, "%s", text);
    for (int pe = 0; pe < bootstrap->npes && cause->lost_count < CAUSE_LOST_MOST; pe++)
        if (bootstrap_pe_state(bootstrap, pe) == PE_LOST)
            cause->lost[cause->lost_count++] = (uint32_t)pe;
}
