/* Transfers of all sizes, and what orders and completes them. */
#include "models.h"

#define LARGE (2 * MIB + 77)

/* A call through these is not inlined. */
static void (*volatile const library_fence)(void) = shmem_fence;
static void (*volatile const library_quiet)(void) = shmem_quiet;

CASE(transfers_of_all_sizes_and_alignments_touch_only_their_bytes)
{
    char *remote = shmem_malloc(LARGE + 32), *local = malloc(LARGE + 32);
    CHECK(local);
    for (size_t bytes = 1, round = 0; bytes <= LARGE;
         bytes += bytes < 18 ? 1 : bytes * 2, round++) {
        char *there = remote + 1 + round % 8, *here = local + 1 + round % 5;
        memset(remote, 0, bytes + 16);
        pattern_fill(here, bytes, bytes + (size_t)me);
        shmem_barrier_all();
        (round % 2 ? shmem_putmem : shmem_putmem_nbi)(there, here, bytes, next);
        if (round % 2 == 0)
            shmem_quiet();
        memset(local, 0, bytes + 16);
        shmem_barrier_all();
        CHECK(pattern_holds(there, bytes, bytes + (size_t)previous) && !there[-1] && !there[bytes]);
        (round / 2 % 2 ? shmem_getmem : shmem_getmem_nbi)(here, there, bytes, next);
        if (round / 2 % 2 == 0)
            library_quiet();
        CHECK(pattern_holds(here, bytes, bytes + (size_t)me) && !here[-1] && !here[bytes]);
        shmem_barrier_all();
    }
    free(local);
    shmem_free(remote);
}

CASE(a_waiting_peer_gets_large_transfers_whole)
{
    static uint64_t arrived;
    char *buffers = shmem_malloc(2 * LARGE);
    pattern_fill(buffers, LARGE, (uint64_t)me);
    /* The data goes round the ring, so all but one PE are idle at a time. */
    if (me)
        CHECK_EQUAL(shmem_signal_wait_until(&arrived, SHMEM_CMP_NE, 0), me);
    shmem_putmem_signal(buffers + LARGE, buffers + (me ? LARGE : 0), LARGE, &arrived,
                        (uint64_t)me + 1, SHMEM_SIGNAL_SET, next);
    shmem_signal_wait_until(&arrived, SHMEM_CMP_NE, 0);
    CHECK(pattern_holds(buffers + LARGE, LARGE, 0));
    CHECK_EQUAL(shmem_signal_fetch(&arrived), me ? me : npes);
    shmem_free(buffers);
}

CASE(empty_transfers_take_null_pointers_and_still_signal)
{
    static uint64_t signal;
    uint64_t sent = 0;
    for (const struct routine *routine = named_rma; routine->name; routine++) {
        if (!op_has(routine, "put") && !op_has(routine, "get"))
            continue;
        routine->run(&(struct call){.dst = 1,
                                    .sst = 1,
                                    .sig_addr = &signal,
                                    .signal = 1,
                                    .sig_op = SHMEM_SIGNAL_ADD,
                                    .pe = next,
                                    .returned = &(int){0}});
        sent += op_has(routine, "signal");
    }
    shmem_pe_quiet(NULL, 0);
    shmem_barrier_all();
    CHECK(sent && signal == sent);
}

CASE(a_signal_never_overtakes_its_payload)
{
    static uint64_t arrived, acknowledged;
    char *inbox = shmem_malloc(LARGE), *outbox = malloc(LARGE);
    CHECK(outbox);
    for (uint64_t round = 1; round <= 120; round++) {
        /* The largest go to the network in several groups of packets. */
        size_t bytes = round % 40 ? 1 + mix(round) % (round % 4 ? 2 * KIB : 300 * KIB) : LARGE;
        pattern_fill(outbox, bytes, round * PES_MOST + (uint64_t)me);
        (round % 3 ? shmem_putmem_signal_nbi : shmem_putmem_signal)(inbox, outbox, bytes, &arrived,
                                                                    1, SHMEM_SIGNAL_ADD, next);
        CHECK_EQUAL(shmem_signal_wait_until(&arrived, SHMEM_CMP_GE, round), round);
        CHECK(pattern_holds(inbox, bytes, round * PES_MOST + (uint64_t)previous));
        shmem_signal_set(&acknowledged, round, previous);
        shmem_signal_wait_until(&acknowledged, SHMEM_CMP_EQ, round);
        shmem_quiet();
    }
    free(outbox);
    shmem_free(inbox);
}

CASE(a_fence_keeps_a_flag_behind_a_large_put)
{
    static long flag;
    char *inbox = shmem_malloc(LARGE), *outbox = malloc(LARGE);
    shmem_ctx_t ctx;
    CHECK(outbox && !shmem_ctx_create(0, &ctx));
    for (long round = 1; round <= 3; round++) {
        pattern_fill(outbox, LARGE, (uint64_t)round);
        if (round < 3) {
            shmem_putmem_nbi(inbox, outbox, LARGE, next);
            round == 1 ? shmem_fence() : library_fence();
            shmem_long_atomic_set(&flag, round, next);
        } else {
            shmem_ctx_putmem_nbi(ctx, inbox, outbox, LARGE, next);
            shmem_ctx_fence(ctx);
            shmem_ctx_long_atomic_set(ctx, &flag, round, next);
        }
        (shmem_wait_until)(&flag, SHMEM_CMP_EQ, round);
        CHECK(pattern_holds(inbox, LARGE, (uint64_t)round));
        shmem_ctx_quiet(ctx);
        shmem_barrier_all();
    }
    shmem_ctx_destroy(ctx);
    free(outbox);
    shmem_free(inbox);
}

/* Sync completes nothing, so each way must have. */
CASE(every_way_of_completing_a_put)
{
    enum { PE_QUIET, CTX_PE_QUIET, CTX_DESTROY, TEAM_DESTROY, SESSION, WAYS };
    size_t bytes = 400 * KIB;
    char *inbox = shmem_malloc(bytes), *outbox = malloc(bytes);
    CHECK(outbox);
    for (unsigned way = 0; way < WAYS; way++) {
        shmem_team_t team = team_reversed();
        shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;
        CHECK(way == PE_QUIET || !shmem_team_create_ctx(team, 0, &ctx));
        int target = way == PE_QUIET ? next : npes - 1 - next;
        pattern_fill(outbox, bytes, way);
        if (way == SESSION)
            shmem_ctx_session_start(ctx, SHMEM_CTX_SESSION_BATCH, &(shmem_ctx_session_config_t){2},
                                    SHMEM_CTX_SESSION_TOTAL_OPS);
        shmem_ctx_putmem_nbi(ctx, inbox + 8, outbox + 8, bytes - 8, target);
        shmem_ctx_putmem_nbi(ctx, inbox, outbox, 8, target);
        switch (way) {
        case PE_QUIET: shmem_pe_quiet(&target, 1); break;
        case CTX_PE_QUIET: shmem_ctx_pe_quiet(ctx, &target, 1); break;
        case CTX_DESTROY: shmem_ctx_destroy(ctx); break;
        case TEAM_DESTROY: shmem_team_destroy(team); break;
        default: shmem_ctx_session_stop(ctx), shmem_ctx_quiet(ctx);
        }
        shmem_sync_all();
        CHECK(pattern_holds(inbox, bytes, way));
        shmem_team_destroy(way == TEAM_DESTROY ? SHMEM_TEAM_INVALID : team);
        shmem_sync_all();
    }
    free(outbox);
    shmem_free(inbox);
}

CASE(more_transfers_than_any_queue_holds)
{
    enum { PARTS = 600, PART = 32 * 1024 };
    size_t parts = npes > 3 ? PARTS / 10 : PARTS;
    char *remote = shmem_malloc(parts * PART), *local = malloc(PART);
    uint64_t *count = shmem_calloc(1, sizeof *count);
    CHECK(local);
    pattern_fill(local, PART, 5);
    for (size_t i = 0; i < parts; i++)
        shmem_putmem_signal_nbi(remote + i * PART, local, PART, count, 1, SHMEM_SIGNAL_ADD, next);
    shmem_signal_wait_until(count, SHMEM_CMP_EQ, parts);
    for (size_t i = 0; i < parts; i++)
        CHECK(pattern_holds(remote + i * PART, PART, 5));
    shmem_quiet();
    free(local);
    shmem_free(count);
    shmem_free(remote);
}

CASE(the_target_need_not_call_the_library)
{
    static long words[2];
    shmem_long_atomic_fetch_add(&words[0], 1, next);
    shmem_long_atomic_set(&words[1], shmem_long_atomic_fetch(&words[0], next), next);
    while (!__atomic_load_n(&words[1], __ATOMIC_ACQUIRE))
        usleep(100);
    CHECK_EQUAL(words[1], 1);
}
