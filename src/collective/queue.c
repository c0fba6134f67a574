#include "collective/queue.h"

#include <stdlib.h>

struct queued {
    struct request request;
    STAILQ_ENTRY(queued) entry;
    struct prepared call;
    bool has_begun;
    struct part parts[];
};

static int advance_first(struct team *team)
{
    struct queued *first = STAILQ_FIRST(&team->queue);
    if (!first->has_begun) {
        if (!team_connect(team))
            return ADVANCE_WAITING;
        first->has_begun = true;
        int status = execution_begin(team, &first->call.exchange, NULL, &first->call.state);
        if (status)
            return status;
    }
    return execution_advance(team);
}

/* A collective that fails stays where it is, until its owner gives it up. */
static bool team_advance(struct progress *progress, struct team *team)
{
    int result = advance_first(team);
    if (result != ADVANCE_DONE)
        return result == ADVANCE_MOVED;
    struct queued *first = STAILQ_FIRST(&team->queue);
    STAILQ_REMOVE_HEAD(&team->queue, entry);
    if (STAILQ_EMPTY(&team->queue))
        LIST_REMOVE(team, busy_entry);
    progress->queued--;
    team->queued--;
    request_complete(&first->request, 0);
    return true;
}

bool queues_advance(struct progress *progress)
{
    bool moved = false;
    for (struct team *team = LIST_FIRST(&progress->busy_teams), *next; team; team = next) {
        next = LIST_NEXT(team, busy_entry);
        moved |= team_advance(progress, team);
    }
    return moved;
}

static struct team *team_of(const struct request *request)
{
    return ((const struct queued *)request)->call.team;
}

static void abandon(struct request *request) { execution_abandon(team_of(request)); }

static const void *describe(const struct request *request, char *text, size_t room)
{
    return execution_describe(team_of(request), text, room);
}

int queue_start_direct(struct team *team, const struct collective *what, struct request **request)
{
    static const struct request_ops ops = {NULL, abandon, describe};
    struct progress *progress = &team->instance->teams->progress;
    struct queued *queued = error_calloc(
        1, sizeof *queued + prepare_parts_needed(team, what) * sizeof(struct part), what->call);
    queued->request = (struct request){&ops, team->instance, what->call, .status = 0};
    int status = prepare(&queued->call, team, what, queued->parts);
    pthread_mutex_lock(&progress->lock);
    if (!status && !(status = instance_status(team->instance)) &&
        !(status = request_publish(&queued->request))) {
        *request = &queued->request;
        STAILQ_INSERT_TAIL(&team->queue, queued, entry);
        progress->queued++;
        if (!team->queued++) {
            LIST_INSERT_HEAD(&progress->busy_teams, team, busy_entry);
            team_advance(progress, team);
        }
    }
    pthread_mutex_unlock(&progress->lock);
    if (status)
        free(queued);
    return status;
}
