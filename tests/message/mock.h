/* A PE of this process that has only the layer of messages. All other PEs are far from it. */
#pragma once

#include "message/message.h"

#include <stdlib.h>
#include <sys/mman.h>

#define MOCK_PES 3

/* Gives the plan for its transport, which the caller then opens. */
static inline struct transport_plan mock_open(struct instance *instance, int pe)
{
    static int local_ranks[MOCK_PES] = {-1, -1, -1};
    static struct doorbell doorbell;
    size_t bytes = space_control_piece(messages_control_bytes(1));
    *instance = (struct instance){.pe = pe,
                                  .npes = MOCK_PES,
                                  .local_ranks = local_ranks,
                                  .policy.doorbell = &doorbell,
                                  .space = {.count = 1,
                                            .control = {mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                                                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                                                        bytes, bytes}}};
    struct transport_plan plan = {
        .pe = pe, .npes = MOCK_PES, .space = &instance->space, .policy = &instance->policy};
    messages_open(instance, &plan);
    return plan;
}

static inline void mock_close(struct instance *instance)
{
    messages_close(instance);
    munmap(instance->space.control.start, instance->space.control.bytes);
}
