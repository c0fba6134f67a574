#include "profile/rounds.h"

#include <math.h>
#include <stdlib.h>

/* Those that a PE uses first. Later ones are counted and timed, but blame nobody. */
#define TEAMS_FOLLOWED 64

static struct rounds *follow(struct profiler *profiler, const struct team *team)
{
    struct rounds *rounds = NULL;
    pthread_mutex_lock(&profiler->lock);
    if (profiler->rounds_count < TEAMS_FOLLOWED) {
        rounds = error_calloc(1, sizeof *rounds, "profile");
        rounds->next = profiler->rounds;
        rounds->team_key = team->identity.key;
        rounds->team_size = team->size;
        profiler->rounds = rounds;
        profiler->rounds_count++;
    }
    pthread_mutex_unlock(&profiler->lock);
    return rounds;
}

struct round rounds_coming(struct profiler *profiler, struct team *team)
{
    if (UNLIKELY(!team->rounds) && team->size > 1)
        team->rounds = follow(profiler, team);
    struct rounds *rounds = team->rounds;
    return (struct round){rounds,
                          rounds ? atomic_load_explicit(&rounds->count, memory_order_relaxed) : 0};
}

struct round rounds_next(struct profiler *profiler, struct team *team)
{
    struct round round = rounds_coming(profiler, team);
    if (round.rounds)
        atomic_store_explicit(&round.rounds->count, round.number + 1, memory_order_relaxed);
    return round;
}

static void bucket_add(struct bucket *sum, const struct bucket *part)
{
    sum->span += part->span;
    sum->waited += part->waited;
    majority_add(&sum->place, part->place.value, part->place.lead);
}

size_t rounds_fit(struct rounds *rounds, uint64_t count)
{
    for (; count > (uint64_t)ROUND_BUCKETS << rounds->shift; rounds->shift++) {
        for (size_t i = 0; i < ROUND_BUCKETS; i++) {
            struct bucket bucket = rounds->buckets[i];
            rounds->buckets[i] = (struct bucket){0};
            bucket_add(&rounds->buckets[i / 2], &bucket);
        }
    }
    return size_divide_up(count, (size_t)1 << rounds->shift);
}

void rounds_add(struct profiler *profiler, struct round round, const struct place *place,
                int64_t waited, int64_t span)
{
    if (!round.rounds)
        return;
    struct bucket part = {
        place ? (float)span : NAN, (float)waited, {place ? place->number : 0, (float)waited}};
    pthread_mutex_lock(&profiler->lock);
    rounds_fit(round.rounds, round.number + 1);
    bucket_add(&round.rounds->buckets[round.number >> round.rounds->shift], &part);
    pthread_mutex_unlock(&profiler->lock);
}

void rounds_free(struct profiler *profiler)
{
    for (struct rounds *rounds = profiler->rounds, *next; rounds; rounds = next) {
        next = rounds->next;
        free(rounds);
    }
}
