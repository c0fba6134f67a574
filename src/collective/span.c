#include "collective/span.h"

#include <stdlib.h>

/* Smaller data is exchanged whole at each step; larger is halved, which takes twice the steps and
 * a fraction of the bytes. */
#define HALVE_FROM (32 * KIB)

struct span *span_open(const struct team *team, const char *call)
{
    size_t size = (size_t)team->size;
    struct span *span = error_calloc(1, sizeof *span + (3 * size + 2) * sizeof(int), call);
    span->members = (int *)(span + 1);
    span->machine = span->members + size;
    span->first = span->machine + size;

    /* Machines are numbered as they first appear. Their members are then sorted by counting. */
    int *numbers = error_calloc((size_t)team->instance->npes, sizeof *numbers, call);
    for (int i = 0; i < team->size; i++) {
        int *number = &numbers[team->instance->machines[team->pes[i]]];
        *number = *number ? *number : ++span->machines;
        span->machine[i] = *number - 1;
        span->first[*number + 1]++;
    }
    free(numbers);
    for (int machine = 1; machine < span->machines; machine++)
        span->first[machine + 1] += span->first[machine];
    for (int i = 0; i < team->size; i++)
        span->members[span->first[span->machine[i] + 1]++] = i;
    span->mine = span->machine[team->me];
    return span;
}

void span_close(struct span *span) { free(span); }

struct mail_send {
    struct transport_request request;
    struct mail_send *next;
};

void mail_send(struct mail *mail, int to, const void *data, size_t bytes)
{
    const struct team *team = mail->team;
    struct mail_send *send = error_calloc(1, sizeof *send, mail->call);
    send->next = mail->unsent;
    mail->unsent = send;
    transport_send(team->instance->transport, team->pes[to], (struct transport_tag){team->key, 0},
                   NULL, 0, data, bytes, &send->request);
}

void mail_settle(struct mail *mail)
{
    for (struct mail_send *send; (send = mail->unsent); free(send)) {
        mail->unsent = send->next;
        transport_wait(mail->team->instance->transport, &send->request, mail->call);
    }
}

static void mail_read(const struct mail *mail, int from, void *data, size_t bytes,
                      struct transport_request *request)
{
    const struct team *team = mail->team;
    struct transport *transport = team->instance->transport;
    transport_receive(transport, team->pes[from], (struct transport_tag){team->key, 0}, data, bytes,
                      request);
    transport_wait(transport, request, mail->call);
    if (request->bytes != bytes && !instance_status(team->instance))
        error_fatal(mail->call,
                    "PE %d sent %zu bytes where %zu were due; all PEs of a team must make the same "
                    "collective calls, one at a time",
                    request->pe, request->bytes, bytes);
}

void mail_receive(const struct mail *mail, int from, void *data, size_t bytes)
{
    mail_read(mail, from, data, bytes, &(struct transport_request){0});
}

static void read_by_combining(struct transport_request *request, size_t offset, const void *data,
                              size_t bytes)
{
    const struct combination *how = request->user;
    _Alignas(CACHE_LINE) char theirs[8 * KIB];
    for (size_t at = 0; at < bytes; at += sizeof theirs) {
        size_t size = size_min(bytes - at, sizeof theirs);
        const char *ours = how->ours + offset + at;
        memcpy(theirs, (const char *)data + at, size);
        how->reducer->combine(how->out + offset + at, how->theirs_first ? theirs : ours,
                              how->theirs_first ? ours : theirs, size / how->reducer->bytes);
    }
}

void mail_combine(const struct mail *mail, int from, size_t count, struct combination how)
{
    mail_read(mail, from, NULL, count * how.reducer->bytes,
              &(struct transport_request){.read = read_by_combining, .user = &how});
}

static int power_of_two_within(int count) { return 1 << (31 - __builtin_clz((unsigned)count)); }

static int partner(const struct mail *mail, int bit)
{
    return span_leader(mail->team, mail->team->span->mine ^ bit);
}

/* What the leaders reduce: an array, or the greeting of a meeting. */
struct tally {
    void *data;
    const void *input; /* our part so far, which is `data` once anything has been heard */
    size_t bytes;
    /* Takes what the partner across `bit` sends, and leaves the result in `data`. */
    void (*hear)(const struct mail *mail, int bit, bool is_result, const struct tally *tally);
    const struct reducer *reducer; /* of an array */
    const struct merge *merge;     /* of a greeting, or NULL */
};

static void allreduce_by_halves(struct mail *mail, int even, char *data, const char *input,
                                size_t count, const struct reducer *reducer)
{
    struct half {
        char *start;
        size_t count;
    } kept[32], given[32];
    size_t size = reducer->bytes;
    int steps = 0;
    for (int bit = 1; bit < even; bit *= 2, steps++) {
        struct half low = {data, count / 2}, high = {data + low.count * size, count - low.count};
        bool upper = mail->team->span->mine & bit;
        kept[steps] = upper ? high : low;
        given[steps] = upper ? low : high;
        mail_send(mail, partner(mail, bit), input + (given[steps].start - data),
                  given[steps].count * size);
        input += kept[steps].start - data;
        data = kept[steps].start;
        count = kept[steps].count;
        mail_combine(mail, partner(mail, bit), count,
                     (struct combination){data, input, reducer, upper});
        input = data;
    }
    mail_settle(mail);
    while (steps--) {
        mail_send(mail, partner(mail, 1 << steps), kept[steps].start, kept[steps].count * size);
        mail_receive(mail, partner(mail, 1 << steps), given[steps].start,
                     given[steps].count * size);
    }
}

/* Both partners combine the same operands in the same order, and so get the same bits. */
static void allreduce(struct mail *mail, struct tally tally)
{
    /* Machines beyond a power of two hand their data to one within it, and get the result back. */
    const struct span *span = mail->team->span;
    int even = power_of_two_within(span->machines);
    bool has_twin = (span->mine ^ even) < span->machines;
    if (span->mine >= even) {
        mail_send(mail, partner(mail, even), tally.input, tally.bytes);
        mail_settle(mail);
        tally.hear(mail, even, true, &tally);
        return;
    }
    if (has_twin) {
        tally.hear(mail, even, false, &tally);
        tally.input = tally.data;
    }
    if (tally.reducer && tally.bytes >= HALVE_FROM) {
        allreduce_by_halves(mail, even, tally.data, tally.input, tally.bytes / tally.reducer->bytes,
                            tally.reducer);
    } else {
        for (int bit = 1; bit < even; bit *= 2, tally.input = tally.data) {
            mail_send(mail, partner(mail, bit), tally.input, tally.bytes);
            mail_settle(mail);
            tally.hear(mail, bit, false, &tally);
        }
    }
    if (has_twin)
        mail_send(mail, partner(mail, even), tally.data, tally.bytes);
    mail_settle(mail);
}

static void array_hear(const struct mail *mail, int bit, bool is_result, const struct tally *tally)
{
    if (is_result)
        mail_receive(mail, partner(mail, bit), tally->data, tally->bytes);
    else
        mail_combine(mail, partner(mail, bit), tally->bytes / tally->reducer->bytes,
                     (struct combination){tally->data, tally->input, tally->reducer,
                                          mail->team->span->mine & bit});
}

void span_allreduce(struct mail *mail, void *data, const void *input, size_t count,
                    const struct reducer *reducer)
{
    allreduce(mail,
              (struct tally){data, input, count * reducer->bytes, array_hear, .reducer = reducer});
}

/* What leaders exchange in a meeting. */
struct greeting {
    _Alignas(16) char data[NOTE_DATA];
    struct signature signature;
    int pe;
    char call[CALL_NAME_MAX];
};

static void greeting_hear(const struct mail *mail, int bit, bool is_result,
                          const struct tally *tally)
{
    struct greeting theirs, *ours = tally->data;
    const struct merge *merge = tally->merge;
    mail_receive(mail, partner(mail, bit), &theirs, sizeof theirs);
    const struct signature *a = &ours->signature, *b = &theirs.signature;
    if (a->step != b->step || memcmp(a->values, b->values, sizeof a->values) != 0)
        signature_reject((struct claim){ours->pe, *a, mail->call},
                         (struct claim){theirs.pe, *b, theirs.call});
    bool theirs_first = mail->team->span->mine & bit;
    if (merge && !is_result)
        merge->combine(ours->data, theirs_first ? theirs.data : ours->data,
                       theirs_first ? ours->data : theirs.data, merge->count);
    else
        memcpy(ours->data, theirs.data, NOTE_DATA);
}

void span_meet(struct team *team, const struct signature *signature, const struct merge *merge,
               const char *call)
{
    struct group *group = &team->group;
    group_meet(group, signature, merge, call);
    if (group->me == 0) {
        struct greeting greeting = {.signature = *signature, .pe = team->instance->pe};
        strncpy(greeting.call, call, CALL_NAME_MAX - 1);
        if (merge)
            memcpy(greeting.data, merge->result, NOTE_DATA);
        allreduce(
            &(struct mail){team, call, 0},
            (struct tally){&greeting, &greeting, sizeof greeting, greeting_hear, .merge = merge});
        memcpy(group_data(group), greeting.data, NOTE_DATA);
    }
    group_finish(group, call);
    if (merge)
        memcpy(merge->result, group_data_of(group, 0), NOTE_DATA);
}
