/* Rings and shared copies against memmove(), on a machine of two PEs made of threads. It claims to
 * have cores to spare, so that copies are offered even where there are none. */
#include "local/engine.h"

#include "listed.h"

#define ARENA (2 * MIB)
#define PRODUCERS 3

static struct node_load load;
static struct node_doorbell doorbells[2];
static struct share_control control;
static _Alignas(CACHE_LINE) char heaps[2][ARENA];

static struct pe {
    struct space space;
    struct node node;
    struct wait_policy policy;
    struct engine engine;
} pes[2];

static void pes_open(enum choice engine_thread)
{
    for (int local_rank = 0; local_rank < 2; local_rank++) {
        struct pe *pe = &pes[local_rank];
        *pe =
            (struct pe){.space = {.segments[SEGMENT_HEAP].window = {*heaps, ARENA, sizeof heaps},
                                  .local_rank = local_rank,
                                  .count = 2,
                                  .control = {(char *)&control, sizeof control, sizeof control}},
                        .node = {&load, doorbells, .own_cpus = 64, .job_cpus = 64},
                        .policy = {&doorbells[local_rank].doorbell, .longest_sleep = MILLISECOND}};
        cpus_allowed(&pe->node.own_set);
        engine_open(&pe->engine, &pe->space, &pe->node, &pe->policy);
        engine_enable(&pe->engine, engine_thread, 0);
    }
}

static void scribble(char *bytes, size_t count)
{
    for (size_t at = 0; at < count; at += 61)
        bytes[at] = (char)draw(256);
}

static _Atomic bool stopping;
static _Atomic long chunks_helped;

static void *help(void *unused)
{
    while (!stopping)
        if (share_help(&pes[1].engine.share))
            chunks_helped++;
        else
            sched_yield();
    return unused;
}

/* Within the heaps, which may overlap, or from private memory, which only the engine can reach. */
static void copy_and_compare(char *model, char *private)
{
    size_t bytes = SHARE_FROM + draw(ARENA / 2), to = draw(sizeof heaps - bytes),
           from = draw(ARENA - bytes);
    bool is_private = draw(4) == 0;
    memmove(model + to, (is_private ? private : model) + from, bytes);
    engine_copy(&pes[0].engine, (char *)heaps + to, (is_private ? private : (char *)heaps) + from,
                bytes, &doorbells[1].doorbell);
    size_t first = size_round_down(to, 64 * KIB), end = size_round_up(to + bytes, 64 * KIB);
    assert_false(memcmp((char *)heaps + first, model + first, end - first));
    assert_true(!control.taken && !control.offered);
}

LISTED_TEST(a_shared_copy_is_a_memmove_whoever_helps)
{
    static char model[sizeof heaps], private[ARENA];
    scribble(private, sizeof private);
    scribble(model, sizeof model);
    memcpy(heaps, model, sizeof model);
    for (enum choice engine_thread = CHOICE_OFF; engine_thread <= CHOICE_ON; engine_thread++) {
        pes_open(engine_thread);
        pthread_t helper;
        stopping = false;
        assert_false(pthread_create(&helper, NULL, help, NULL));
        for (int round = 0; round < 200 || (!chunks_helped && round < 5000); round++)
            copy_and_compare(model, private);
        stopping = true;
        pthread_join(helper, NULL);
        engine_close(&pes[0].engine);
    }
    assert_false(memcmp(heaps, model, sizeof model));
    SKIP_IF(!chunks_helped, "the helper never ran during a copy");
}

LISTED_TEST(a_streaming_copy_moves_exactly_its_bytes)
{
    char source[1024], dest[1024], model[1024] = {0};
    memcpy(dest, model, sizeof dest);
    for (int round = 0; round < 2000; round++) {
        size_t bytes = draw(700), to = draw(300), from = draw(300);
        for (size_t i = 0; i < bytes; i++)
            source[from + i] = model[to + i] = (char)(round + (int)i);
        copy_streaming(dest + to, source + from, bytes);
        assert_memory_equal(dest, model, sizeof dest);
    }
}

#define WORKS (6 * RING_ENTRIES)
#define CELLS 16
#define CELL 64

/* Each work copies one cell over another, or in a new value, so any change of order shows. */
static struct producer {
    struct ring *ring;
    uint64_t done;
    unsigned choices[WORKS];
    char fresh[256][CELL], cells[CELLS][CELL], model[CELLS][CELL];
} producers[PRODUCERS];

static void *produce(void *argument)
{
    struct producer *self = argument;
    for (unsigned i = 0; i < WORKS; i++) {
        unsigned choice = self->choices[i], to = choice % CELLS, from = choice / CELLS % 256;
        bool fresh = from >= 128;
        memmove(self->model[to], fresh ? self->fresh[from] : self->model[from % CELLS], CELL);
        struct work_request work = {self->cells[to],
                                    fresh ? self->fresh[from] : self->cells[from % CELLS], CELL,
                                    &self->done, .op = {ATOMIC_ADD, sizeof self->done, 1, 0}};
        ring_push(&pes[0].engine, self->ring, &work, choice >> 12 & 1, "test");
        if (choice >> 13 == 0 || i == WORKS - 1) {
            ring_drain(&pes[0].engine, self->ring, "test");
            CHECK_EQUAL(__atomic_load_n(&self->done, __ATOMIC_RELAXED), i + 1);
            CHECK(!memcmp(self->cells, self->model, sizeof self->model));
        }
    }
    return NULL;
}

LISTED_TEST(rings_keep_each_producers_order_and_lose_nothing)
{
    pes_open(CHOICE_ON);
    for (int round = 0; round < 12; round++) {
        struct ring rings[2] = {0};
        pthread_t threads[PRODUCERS];
        for (int i = 0; i < PRODUCERS; i++) {
            producers[i] = (struct producer){.ring = &rings[draw(2)]};
            for (int value = 0; value < 256; value++)
                memset(producers[i].fresh[value], value, CELL);
            for (int work = 0; work < WORKS; work++)
                producers[i].choices[work] = (unsigned)draw((round % 2 ? 10 : 1000) << 13);
            assert_false(pthread_create(&threads[i], NULL, produce, &producers[i]));
        }
        for (int i = 0; i < PRODUCERS; i++)
            pthread_join(threads[i], NULL);
        assert_true(ring_is_idle(&rings[0]) && ring_is_idle(&rings[1]));
        assert_int_equal(rings[0].pushed + rings[1].pushed, PRODUCERS * WORKS);
        ring_destroy(&pes[0].engine, &rings[0]);
        ring_destroy(&pes[0].engine, &rings[1]);
    }
    engine_close(&pes[0].engine);
}

LISTED_TEST(work_is_done_though_nobody_drains_the_ring)
{
    pes_open(CHOICE_ON);
    struct ring ring = {0};
    uint64_t done = 0;
    for (uint64_t round = 1; round <= 200; round++) {
        ring_push(&pes[0].engine, &ring,
                  &(struct work_request){.word = &done, .op = {ATOMIC_SET, sizeof done, round, 0}},
                  true, "test");
        /* Sometimes the engine is just falling asleep at the next push. */
        do
            usleep((unsigned)draw(400));
        while (!ring_is_idle(&ring));
        assert_int_equal(done, round);
    }
    ring_destroy(&pes[0].engine, &ring);
    engine_close(&pes[0].engine);
}
