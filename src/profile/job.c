#include "profile/job.h"

#include "profile/text.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

struct job *job_create(int npes, int machines)
{
    struct job *job = error_calloc(1, sizeof *job, "init");
    job->npes = npes;
    job->machines = machines;
    job->pes = error_calloc((size_t)npes, sizeof *job->pes, "init");
    job->group_size = (npes + GROUPS_MOST - 1) / GROUPS_MOST;
    job->groups = (npes + job->group_size - 1) / job->group_size;
    job->cells =
        error_calloc((size_t)job->groups * (size_t)job->groups, sizeof *job->cells, "init");
    return job;
}

/* ---- Rows ---- */

#define NO_ROW UINT32_MAX

struct row_key {
    char *text;
    uint32_t row;
};

static int by_text(const void *left, const void *right)
{
    return strcmp(((const struct row_key *)left)->text, ((const struct row_key *)right)->text);
}

static void key_free(void *key)
{
    free(((struct row_key *)key)->text);
    free(key);
}

/* Takes over `text`. A new key has NO_ROW. */
static struct row_key *key_get(void **tree, char *text)
{
    struct row_key *key = error_calloc(1, sizeof *key, "profile");
    *key = (struct row_key){text, NO_ROW};
    struct row_key **found = tsearch(key, tree, by_text);
    if (!found)
        error_exhausted("profile", "out of memory");
    if (*found != key)
        key_free(key);
    return *found;
}

/* A line is looked up once for the job, and may have several addresses. */
static uint32_t row_of(struct job *job, const struct summary_place *place, const char *call,
                       const char *file)
{
    struct row_key *by_place =
        key_get(&job->rows_by_place, text_format("%s\n%" PRIu64 "\n%s", call, place->offset, file));
    if (by_place->row != NO_ROW)
        return by_place->row;
    struct phrase line = text_line(file, place->offset, place->is_line);
    struct row_key *by_line = key_get(&job->rows_by_line, text_format("%s\n%s", call, line.text));
    if (by_line->row == NO_ROW) {
        job->rows = array_grow(job->rows, job->row_count + 1, sizeof *job->rows);
        struct row *row = &job->rows[by_line->row = job->row_count++];
        *row = (struct row){text_format("%s", call), text_format("%s", line.text), .latest_pe = -1};
        text_clean(row->call);
    }
    return by_place->row = by_line->row;
}

static void row_add(struct row *row, int pe, const struct summary_place *place)
{
    if (!place->totals.calls)
        return;
    totals_add(&row->totals, &place->totals);
    row->kind = place->kind > row->kind ? place->kind : row->kind;
    row->calls_by_kind[place->kind] += place->totals.calls;
    row->totals.calls = row->calls_by_kind[row->kind];
    if (row->latest_pe != pe) {
        row->pes++;
        row->latest_pe = pe;
        row->latest_time = 0;
    }
    row->latest_time += place->thread_time;
    if (row->latest_time >= row->time_most) {
        row->time_most = row->latest_time;
        row->slowest_pe = pe;
    }
}

/* ---- Reading a summary ---- */

static void *read_bytes(const char **at, void *into, size_t bytes)
{
    memcpy(into, *at, bytes);
    *at += bytes;
    return into;
}

static const char *read_string(const char **at)
{
    const char *text = *at;
    *at += strlen(text) + 1;
    return text;
}

static void read_places(struct job *job, int pe, const char **at, uint32_t count)
{
    struct job_pe *record = &job->pes[pe];
    record->places = error_calloc(count + 1, sizeof *record->places, "profile");
    record->place_count = count;
    for (uint32_t i = 0; i < count; i++) {
        struct summary_place place;
        read_bytes(at, &place, sizeof place);
        const char *call = read_string(at), *file = read_string(at);
        uint32_t row = row_of(job, &place, call, file);
        record->places[i] = (struct job_place){row, place.kind, place.totals};
        row_add(&job->rows[row], pe, &place);
        job->time += place.totals.time;
    }
}

static void read_teams(struct job *job, int pe, const char **at, uint32_t count)
{
    job->teams = array_grow(job->teams, job->team_count + count, sizeof *job->teams);
    for (uint32_t i = 0; i < count; i++) {
        struct job_team *team = &job->teams[job->team_count++];
        read_bytes(at, &team->team, sizeof team->team);
        size_t bytes = team->team.buckets * sizeof *team->buckets;
        team->pe = pe;
        team->buckets = read_bytes(at, array_grow(NULL, bytes, 1), bytes);
    }
}

static void add_bytes(struct job *job, int from, int to, enum flow flow, uint64_t bytes)
{
    job_cell(job, from, to)->bytes[flow] += bytes;
    job->pes[from].sent += from != to ? bytes : 0;
    job->pes[to].received += from != to ? bytes : 0;
}

static void add_peer(struct job *job, int pe, int peer, const struct peer_totals *totals)
{
    for (enum flow flow = 0; flow < FLOWS; flow++) {
        add_bytes(job, pe, peer, flow, totals->bytes[flow][0]);
        add_bytes(job, peer, pe, flow, totals->bytes[flow][1]);
    }
    job_cell(job, pe, peer)->calls += totals->calls;
    if (pe == peer)
        return;
    struct job_pe *target = &job->pes[peer];
    target->calls_to += totals->calls;
    target->bytes_to += totals->bytes[FLOW_ONE_SIDED][0] + totals->bytes[FLOW_ONE_SIDED][1] +
                        totals->bytes[FLOW_MESSAGES][0];
    target->time_to += totals->time;
    target->time_to_most = time_max(target->time_to_most, totals->time);
    target->callers += totals->calls > 0;
    target->delay_in_pairs = time_max(target->delay_in_pairs, totals->waited);
    blame_add(job, pe, peer, totals->waited);
}

void job_add(struct job *job, int pe, const char *summary)
{
    struct summary_head head;
    read_bytes(&summary, &head, sizeof head);
    job->pes[pe].has_come = true;
    job->pes[pe].elapsed = head.elapsed;
    job->pes[pe].inside = head.inside;
    job->pes_come++;
    job->pes_thinned += head.is_thinned != 0;
    job->elapsed = time_max(job->elapsed, head.elapsed);
    for (int flow = 0; flow < FLOWS; flow++)
        for (int size = 0; size < SIZE_CLASSES; size++)
            job->sizes[flow][size] += head.sizes[flow][size];
    read_places(job, pe, &summary, head.places);
    read_teams(job, pe, &summary, head.teams);
    for (uint32_t i = 0; i < head.peers; i++) {
        struct summary_peer peer;
        read_bytes(&summary, &peer, sizeof peer);
        add_peer(job, pe, (int)peer.pe, &peer.totals);
    }
}

void job_free(struct job *job)
{
    if (!job)
        return;
    for (int pe = 0; pe < job->npes; pe++)
        free(job->pes[pe].places);
    for (uint32_t i = 0; i < job->row_count; i++) {
        free(job->rows[i].call);
        free(job->rows[i].line);
    }
    for (size_t i = 0; i < job->team_count; i++)
        free(job->teams[i].buckets);
    tdestroy(job->rows_by_place, key_free);
    tdestroy(job->rows_by_line, key_free);
    free(job->pes);
    free(job->rows);
    free(job->teams);
    free(job->cells);
    free(job);
}
