/* Two cores cannot time many PEs, so this counts. It plays all PEs' lists of actions against each
 * other, with one PE on each machine. "collective_counts table" prints the table of docs/design.md.
 */
#include "collective/algorithms.h"
#include "listed.h"

#define PES_MOST 256
#define SMALL ((size_t)8)

struct transfer {
    enum action_kind kind;
    int peer;
    size_t bytes;
    int step; /* of a send: in which it is made. 0 before that, and -1 once it is received */
};

struct player {
    struct transfer transfers[3 * PES_MOST];
    int count, next, waited; /* those before `waited` are complete */
    int step;
};

struct cost {
    int steps, messages;
    size_t bytes; /* the more of sent and received */
};

static const struct algorithm {
    const char *name;
    enum exchange_kind kind;
    bool from_root, to_root, dest_parts, source_parts;
} algorithms[] = {
    {"allreduce", EXCHANGE_REDUCE, .to_root = false},
    {"reduce", EXCHANGE_REDUCE, .to_root = true},
    {"reduce-scatter", EXCHANGE_REDUCE, .source_parts = true},
    {"broadcast", EXCHANGE_MOVE, .from_root = true},
    {"gather", EXCHANGE_MOVE, .to_root = true, .dest_parts = true},
    {"scatter", EXCHANGE_MOVE, .from_root = true, .source_parts = true},
    {"allgather", EXCHANGE_MOVE, .dest_parts = true},
    {"alltoall", EXCHANGE_MOVE, .dest_parts = true, .source_parts = true},
    {"scan", EXCHANGE_INSCAN, .to_root = false},
};

static struct player players[PES_MOST];

/* A large call has 1 MiB in its larger buffer. No list is carried out, so nothing is written. */
static void plan(const struct algorithm *algorithm, const struct leaders *leaders, int me,
                 bool large)
{
    static char dest[MIB], source[MIB];
    bool has_parts = algorithm->dest_parts || algorithm->source_parts;
    size_t bytes = !large ? SMALL : has_parts ? MIB / (size_t)leaders->size / SMALL * SMALL : MIB;
    struct reducer reducer;
    assert_true(reducer_find(&reducer, REDUCE_DOUBLE, REDUCE_SUM));
    struct actions actions = {.call = "test"};
    algorithm_plan(
        &actions, leaders, me,
        &(struct exchange){algorithm->kind, algorithm->from_root ? 1 : EXCHANGE_ALL,
                           algorithm->to_root ? 1 : EXCHANGE_ALL, algorithm->source_parts,
                           .dest = {dest, bytes, algorithm->dest_parts * bytes, NULL},
                           .source = {source, bytes, algorithm->source_parts * bytes, NULL},
                           .longest = bytes, .reducer = &reducer});
    struct player *player = &players[me];
    player->count = player->next = player->waited = player->step = 0;
    for (const struct action *at = actions.list; at < actions.list + actions.count; at++) {
        assert_true(player->count < (int)COUNT_OF(player->transfers));
        if (at->kind == ACTION_WAIT)
            player->transfers[player->count++] = (struct transfer){.kind = ACTION_WAIT};
        else if (at->kind == ACTION_SEND || at->kind == ACTION_RECEIVE)
            player->transfers[player->count++] =
                (struct transfer){at->kind, at->peer, at->bytes, 0};
    }
    actions_free(&actions);
}

/* Returns false if the message has not been sent yet. */
static bool receive(int me, const struct transfer *wanted)
{
    struct player *sender = &players[wanted->peer];
    for (struct transfer *at = sender->transfers; at < sender->transfers + sender->next; at++) {
        if (at->kind != ACTION_SEND || at->peer != me || at->step < 0)
            continue;
        assert_int_equal(at->bytes, wanted->bytes);
        players[me].step = at->step > players[me].step ? at->step : players[me].step;
        at->step = -1;
        return true;
    }
    return false;
}

static bool play(int me)
{
    struct player *player = &players[me];
    int before = player->next + player->waited;
    for (; player->next < player->count; player->next++) {
        struct transfer *transfer = &player->transfers[player->next];
        transfer->step = player->step + 1;
        for (; transfer->kind == ACTION_WAIT && player->waited < player->next; player->waited++) {
            const struct transfer *earlier = &player->transfers[player->waited];
            if (earlier->kind == ACTION_RECEIVE && !receive(me, earlier))
                return player->next + player->waited != before;
        }
    }
    return player->next + player->waited != before;
}

static void add_player(struct cost *cost, const struct player *player)
{
    size_t sent = 0, received = 0;
    int messages = 0;
    assert_int_equal(player->next, player->count);
    for (const struct transfer *at = player->transfers; at < player->transfers + player->count;
         at++) {
        assert_true(at->kind != ACTION_SEND || at->step < 0);
        *(at->kind == ACTION_SEND ? &sent : &received) += at->bytes;
        messages += at->kind == ACTION_SEND;
    }
    cost->steps = player->step > cost->steps ? player->step : cost->steps;
    cost->messages = messages > cost->messages ? messages : cost->messages;
    cost->bytes = size_max(cost->bytes, size_max(sent, received));
}

static struct cost cost_of(const struct algorithm *algorithm, int npes, bool large)
{
    int pes[PES_MOST] = {0};
    for (int pe = 0; pe < npes; pe++)
        pes[pe] = pe;
    struct leaders *leaders = leaders_create(pes, npes, pes, npes, "test");
    for (int pe = 0; pe < npes; pe++)
        plan(algorithm, leaders, pe, large);
    free(leaders);
    for (bool moved = true; moved;) {
        moved = false;
        for (int pe = 0; pe < npes; pe++)
            moved |= play(pe);
    }
    struct cost cost = {0};
    for (int pe = 0; pe < npes; pe++)
        add_player(&cost, &players[pe]);
    return cost;
}

SCENARIO(table)
{
    static const int sizes[] = {8, 64, 256};
    for (const struct algorithm *at = algorithms; at < algorithms + COUNT_OF(algorithms); at++) {
        printf("| %s |", at->name);
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            struct cost cost = cost_of(at, sizes[i], true);
            printf(" %d, %d, %.3g |", cost_of(at, sizes[i], false).steps, cost.steps,
                   (double)cost.bytes / MIB);
        }
        printf("\n");
    }
}

LISTED_TEST(the_counts_for_64_pes_are_those_of_the_manual)
{
    /* Of a large call, in the order of `algorithms`. The bytes are in 64ths of the buffer. */
    static const struct cost large[] = {{12, 12, 126}, {12, 7, 126}, {6, 6, 63},
                                        {12, 12, 126}, {6, 6, 63},   {6, 6, 63},
                                        {6, 6, 63},    {9, 63, 63},  {6, 6, 384}};
    for (size_t i = 0; i < COUNT_OF(algorithms); i++) {
        struct cost small = cost_of(&algorithms[i], 64, false);
        assert_int_equal(small.steps, 6);
        assert_int_equal(small.messages, 6);
        struct cost cost = cost_of(&algorithms[i], 64, true);
        assert_int_equal(cost.steps, large[i].steps);
        assert_int_equal(cost.messages, large[i].messages);
        assert_int_equal(cost.bytes, large[i].bytes * (MIB / 64));
    }
}

LISTED_TEST(any_number_of_machines_takes_two_more_steps_at_most)
{
    for (int npes = 2; npes < 40; npes++) {
        int dimensions = 31 - __builtin_clz((unsigned)npes);
        for (size_t i = 0; i < COUNT_OF(algorithms); i++) {
            assert_in_range(cost_of(&algorithms[i], npes, false).steps, dimensions, dimensions + 2);
            assert_true(cost_of(&algorithms[i], npes, true).bytes >= MIB / 2);
        }
    }
}
