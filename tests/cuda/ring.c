/* The rings' protocol under stress, with threads for a kernel's blocks and for the proxy. Each
 * producer has its own part of a remote memory, and a model of it that every get must agree with.
 * The argument is the seed. */
#include "check.h"

#include <isomem/cuda/ring.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define RINGS 2
#define PRODUCERS 6
#define CHUNK 64
#define PART ((size_t)ISOMEM_RING_SLOTS * CHUNK)
#define ROUNDS 1500

#define AWAIT(condition)                                                                           \
    while (!(condition))                                                                           \
    sched_yield()

static struct isomem_rings set;
static unsigned seed;
static atomic_bool stopping;

/* No lock guards these, so a missing order is a race as well as a wrong value. */
static unsigned char remote[PRODUCERS * PART];
static uint64_t counter, added[PRODUCERS];
static unsigned times_full;

static void carry_out(struct isomem_ring_request *request)
{
    char *data = isomem_ring_data(request, request->skew);
    if (request->kind == ISOMEM_RING_PUT)
        memcpy(remote + request->symaddr, data, request->bytes);
    if (request->kind == ISOMEM_RING_GET)
        memcpy(data, remote + request->symaddr, request->bytes);
    if (request->kind == ISOMEM_RING_ADD) {
        memcpy(data, &counter, sizeof counter);
        counter += request->value;
    }
}

/* It leaves requests lying for a random while, so the rings fill. */
static void *consume(void *unused)
{
    unsigned state = seed;
    for (uint64_t taken[RINGS] = {0}, completed[RINGS] = {0}; !stopping;) {
        unsigned ring = (unsigned)rand_r(&state) % RINGS;
        while (isomem_ring_is_posted(&set.rings[ring], taken[ring]))
            taken[ring]++;
        CHECK(taken[ring] - completed[ring] <= ISOMEM_RING_SLOTS);
        CHECK(isomem_ring_posted_end(&set.rings[ring]) >= taken[ring]);
        times_full += taken[ring] - completed[ring] == ISOMEM_RING_SLOTS;
        for (int n = rand_r(&state) % 12; n > 0 && completed[ring] < taken[ring]; n--) {
            carry_out(isomem_ring_slot(&set, ring, completed[ring]));
            isomem_ring_complete(&set.rings[ring], ++completed[ring]);
        }
        if (completed[ring] == taken[ring] || rand_r(&state) % 8 == 0)
            sched_yield();
    }
    return unused;
}

static void post(unsigned ring, uint64_t ticket, struct isomem_ring_request request,
                 const void *data)
{
    AWAIT(isomem_ring_is_released(&set, ring, ticket));
    AWAIT(isomem_ring_has_completed(&set, ring, isomem_ring_needs(ticket)));
    struct isomem_ring_request *slot = isomem_ring_slot(&set, ring, ticket);
    *slot = request;
    if (data)
        memcpy(isomem_ring_data(slot, request.skew), data, request.bytes);
    isomem_ring_post(&set, ring, ticket, !data);
}

static void take_answer(unsigned ring, uint64_t ticket, void *dest, size_t bytes)
{
    AWAIT(isomem_ring_has_completed(&set, ring, ticket + 1));
    memcpy(dest, isomem_ring_data(isomem_ring_slot(&set, ring, ticket), 0), bytes);
    isomem_ring_release(&set, ring, ticket);
}

static void quiet(void)
{
    uint64_t posted = isomem_rings_busy(&set);
    for (unsigned ring = 0; posted && ring < RINGS; ring++) {
        uint64_t end = isomem_ring_reserved(&set, ring);
        AWAIT(isomem_ring_has_completed(&set, ring, end));
    }
    if (posted)
        isomem_rings_settle(&set, posted);
}

static void put_at_random(unsigned ring, size_t base, unsigned char *model, unsigned *state)
{
    unsigned bytes = 1 + (unsigned)rand_r(state) % CHUNK;
    size_t at = (size_t)rand_r(state) % (PART - bytes);
    memset(model + at, rand_r(state), bytes);
    post(ring, isomem_ring_reserve(&set, ring, 1),
         (struct isomem_ring_request){base + at, .bytes = bytes, .kind = ISOMEM_RING_PUT,
                                      .skew = (unsigned char)(at % ISOMEM_RING_SKEW)},
         model + at);
}

/* Holds up to a whole ring at once. */
static void get_and_compare(unsigned ring, size_t base, const unsigned char *model, unsigned count)
{
    uint64_t ticket = isomem_ring_reserve(&set, ring, count);
    for (size_t i = 0; i < count; i++)
        post(
            ring, ticket + i,
            (struct isomem_ring_request){base + i * CHUNK, .bytes = CHUNK, .kind = ISOMEM_RING_GET},
            NULL);
    for (size_t i = 0; i < count; i++) {
        char got[CHUNK];
        take_answer(ring, ticket + i, got, CHUNK);
        CHECK(!memcmp(got, model + i * CHUNK, CHUNK));
    }
}

static void *produce(void *argument)
{
    size_t me = (size_t)argument;
    unsigned state = seed * PRODUCERS + (unsigned)me, ring = me % RINGS;
    unsigned char model[PART] = {0};
    for (uint64_t round = 0, least = 0, old; round < ROUNDS; round++) {
        int choice = rand_r(&state) % 16;
        if (choice == 0) {
            get_and_compare(ring, me * PART, model,
                            1 + (unsigned)rand_r(&state) % ISOMEM_RING_SLOTS);
        } else if (choice == 1) {
            uint64_t ticket = isomem_ring_reserve(&set, ring, 1);
            post(ring, ticket, (struct isomem_ring_request){.value = 1, .kind = ISOMEM_RING_ADD},
                 NULL);
            take_answer(ring, ticket, &old, sizeof old);
            CHECK(old >= least);
            least = old + 1;
            added[me]++;
        } else if (choice == 2) {
            /* Only a quiet makes it safe to look, and to go on with another ring. */
            quiet();
            CHECK(!memcmp(remote + me * PART, model, PART));
            ring = (unsigned)rand_r(&state) % RINGS;
        } else {
            put_at_random(ring, me * PART, model, &state);
        }
    }
    quiet();
    CHECK(!memcmp(remote + me * PART, model, PART));
    return NULL;
}

int main(int argc, char **argv)
{
    static struct isomem_ring rings[RINGS];
    static struct isomem_ring_producers producers[RINGS];
    static struct isomem_ring_totals totals;
    seed = argc > 1 ? (unsigned)strtoul(argv[1], NULL, 10) : 1;
    set = (struct isomem_rings){
        RINGS,     CHUNK,
        rings,     calloc((size_t)RINGS * ISOMEM_RING_SLOTS, isomem_ring_slot_bytes(CHUNK)),
        producers, &totals};
    pthread_t consumer, threads[PRODUCERS];
    CHECK(set.slots && !pthread_create(&consumer, NULL, consume, NULL));
    for (size_t i = 0; i < PRODUCERS; i++)
        CHECK(!pthread_create(&threads[i], NULL, produce, (void *)i));
    uint64_t all_added = 0;
    for (size_t i = 0; i < PRODUCERS; i++) {
        pthread_join(threads[i], NULL);
        all_added += added[i];
    }
    quiet();
    stopping = true;
    pthread_join(consumer, NULL);
    CHECK_EQUAL(counter, all_added);
    CHECK(times_full > 0 && !isomem_rings_busy(&set));
    free(set.slots);
}
