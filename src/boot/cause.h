/* Why an instance has failed, as PEs tell each other once the hub has gone with PE 0. */
#pragma once

#include "base/error.h"

#define CAUSE_LOST_MOST 64

struct bootstrap;

struct cause {
    int32_t code;                               /* an errno */
    uint32_t lost_count, lost[CAUSE_LOST_MOST]; /* the PEs that the teller knows to be lost */
    char text[ERROR_TEXT_MAX];
};

void cause_describe(struct cause *cause, const struct bootstrap *bootstrap, int code,
                    const char *text);
