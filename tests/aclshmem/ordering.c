/* Data followed by a flag is never stale, whether strong order, a signal or a notify publishes it.
 * PE 0 sends and PE 1 checks. The argument is the number of rounds for each of the three. */
#include "check.h"

#include <aclshmem.h>
#include <stdlib.h>

#define SO ACLSHMEMX_UDMA_OP_CONFIG_SO

/* With an engine thread, both go through its ring, and the longer is also copied in chunks. */
#define SHORTER (32 * 1024 / sizeof(uint64_t))
#define LONGER (5 * SHORTER)

enum method { BY_STRONG_ORDER, BY_SIGNAL, BY_NOTIFY, METHODS };

static uint64_t *source, *dest, flag, answer;

static size_t length(uint64_t round) { return round % 64 ? SHORTER + round % 7 : LONGER; }

static void send(enum method method, uint64_t round)
{
    size_t words = length(round);
    for (size_t i = 0; i < words; i++)
        source[i] = round;
    if (method == BY_STRONG_ORDER) {
        aclshmemx_udma_put_nbi(dest, source, 0, 64, words, 1, EVENT_ID0, SO);
        aclshmemx_udma_atomic_inc(&flag, 1, SO);
    } else if (method == BY_SIGNAL) {
        aclshmemx_udma_put_signal_nbi(dest, source, words, &flag, round, 1);
    } else {
        aclshmemx_sdma_put_nbi(dest, source, 0, 64, words, 1, EVENT_ID0);
        aclshmemx_sdma_notify_record(0, 64, EVENT_ID0);
        CHECK(!aclrtWaitAndResetNotify(aclshmemx_sdma_get_notify(0), NULL, 0));
        aclshmem_signal_set(&flag, round, 1);
    }
    aclshmem_signal_wait_until(&answer, ACLSHMEM_CMP_EQ, round);
    aclshmemx_udma_quiet(1);
}

/* Looks at the end first, which a copy in progress would not have reached. */
static void receive(uint64_t round)
{
    aclshmem_signal_wait_until(&flag, ACLSHMEM_CMP_EQ, round);
    uint64_t stale = 0;
    for (size_t i = length(round); i--;)
        stale |= dest[i] ^ round;
    CHECK_EQUAL(stale, 0);
    aclshmem_signal_set(&answer, round, 0);
}

int main(int argc, char **argv)
{
    uint64_t rounds = argc > 1 ? strtoull(argv[1], NULL, 10) : 300;
    aclshmemx_init_attr_t attr = {.option_attr.data_op_engine_type =
                                      ACLSHMEM_DATA_OP_SDMA | ACLSHMEM_DATA_OP_UDMA};
    CHECK(!aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attr));
    source = aclshmem_calloc(LONGER, sizeof *source);
    dest = aclshmem_calloc(LONGER, sizeof *dest);
    for (uint64_t round = 1; round <= METHODS * rounds; round++) {
        if (aclshmem_my_pe() == 0)
            send((enum method)(round % METHODS), round);
        else if (aclshmem_my_pe() == 1)
            receive(round);
    }
    return aclshmem_finalize();
}
