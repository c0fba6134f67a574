#include "profile/summary.h"

#include "profile/recorder.h"
#include "profile/text.h"
#include "profile/trace.h"

#include <stdlib.h>

static void add_peers(struct summary_peer *peers, const struct recorder *recorder)
{
    for (int pe = 0; pe < recorder->profiler->instance->npes; pe++) {
        struct peer_totals *sum = &peers[pe].totals;
        const struct peer_totals *part = &recorder->peers[pe];
        for (int flow = 0; flow < FLOWS; flow++) {
            sum->bytes[flow][0] += part->bytes[flow][0];
            sum->bytes[flow][1] += part->bytes[flow][1];
        }
        sum->calls += part->calls;
        sum->time += part->time;
        sum->waited += part->waited;
    }
}

static void add_thread(struct summary_head *head, struct summary_place *places,
                       const struct recorder *recorder)
{
    int64_t inside = 0;
    for (size_t i = 0; i <= recorder->site_mask; i++) {
        const struct site *site = recorder->sites[i];
        if (!site)
            continue;
        struct summary_place *place = &places[site->place->number];
        totals_add(&place->totals, &site->totals);
        place->thread_time = time_max(place->thread_time, site->totals.time);
        inside += site->totals.time;
    }
    head->inside = time_max(head->inside, clock_earlier(inside, head->elapsed));
    for (int flow = 0; flow < FLOWS; flow++)
        for (int size = 0; size < SIZE_CLASSES; size++)
            head->sizes[flow][size] += recorder->sizes[flow][size];
}

/* Moves the peers that are not empty to the front, and returns their number. */
static uint32_t keep_used_peers(struct summary_peer *peers, int npes)
{
    uint32_t count = 0;
    for (int pe = 0; pe < npes; pe++)
        if (memcmp(&peers[pe].totals, &(struct peer_totals){0}, sizeof peers->totals) != 0)
            peers[count++] = (struct summary_peer){(uint64_t)pe, peers[pe].totals};
    return count;
}

static void write_places(const struct profiler *profiler, struct summary_place *totals, FILE *out)
{
    const struct place **places =
        error_calloc(profiler->place_count + 1, sizeof(struct place *), "profile");
    for (const struct place *place = profiler->places; place; place = place->next)
        places[place->number] = place;
    for (uint32_t i = 0; i < profiler->place_count; i++) {
        totals[i].offset = places[i]->offset;
        totals[i].kind = places[i]->kind;
        totals[i].is_line = places[i]->is_line;
        fwrite(&totals[i], sizeof *totals, 1, out);
        fprintf(out, "%s%c%s%c", places[i]->call, '\0', places[i]->file, '\0');
    }
    free(places);
}

char *summary_make(struct profiler *profiler, size_t *bytes)
{
    char *summary;
    FILE *out = text_open(&summary, bytes);
    int npes = profiler->instance->npes;
    pthread_mutex_lock(&profiler->lock);
    struct summary_head head = {profiler->elapsed, .places = profiler->place_count,
                                .teams = (uint32_t)profiler->rounds_count,
                                .is_thinned = trace_is_thinned(profiler->trace)};
    struct summary_place *places = error_calloc(head.places + 1, sizeof *places, "profile");
    struct summary_peer *peers = error_calloc((size_t)npes, sizeof *peers, "profile");
    for (uint32_t i = 0; i < head.places; i++)
        places[i].totals = TOTALS_EMPTY;
    for (const struct recorder *each = profiler->recorders; each; each = each->next) {
        add_thread(&head, places, each);
        add_peers(peers, each);
    }
    head.peers = keep_used_peers(peers, npes);

    fwrite(&head, sizeof head, 1, out);
    write_places(profiler, places, out);
    for (struct rounds *rounds = profiler->rounds; rounds; rounds = rounds->next) {
        struct summary_team team = {rounds->team_key, rounds->count,
                                    .size = (uint32_t)rounds->team_size};
        team.buckets = (uint32_t)rounds_fit(rounds, team.rounds);
        fwrite(&team, sizeof team, 1, out);
        fwrite(rounds->buckets, sizeof *rounds->buckets, team.buckets, out);
    }
    fwrite(peers, sizeof *peers, head.peers, out);
    pthread_mutex_unlock(&profiler->lock);
    free(places);
    free(peers);
    fputc(SUMMARY_MARK, out);
    fclose(out);
    return summary;
}
