#include "local/watch.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <stdlib.h>

#define LOOK_PERIOD (250 * MILLISECOND)

struct watch {
    struct watch_plan plan;
    pthread_t thread;
    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    bool has_started, stopping;
};

/* An emulator may have no robust mutexes, and then this PE goes unwatched. */
static bool life_begin(struct node_life *life)
{
    bool is_held = !system_robust_mutex_init(&life->mutex) && !pthread_mutex_lock(&life->mutex);
    life->is_held = is_held;
    return is_held;
}

static void life_end(struct node_life *life)
{
    life->is_held = false;
    pthread_mutex_unlock(&life->mutex);
}

/* Only one neighbour is told by the mutex, so it notes the death for the others. */
static bool life_was_cut_short(struct node_life *life)
{
    int status = life->is_held && !life->has_died ? pthread_mutex_trylock(&life->mutex) : EBUSY;
    if (status == EOWNERDEAD) {
        /* Otherwise the one that died was a neighbour, in the middle of its look. */
        if (life->is_held)
            life->has_died = true;
        pthread_mutex_consistent(&life->mutex);
    }
    if (!status || status == EOWNERDEAD)
        pthread_mutex_unlock(&life->mutex);
    return life->has_died;
}

static void look(const struct watch_plan *plan)
{
    for (int rank = 0; rank < plan->space->count; rank++) {
        struct node_doorbell *neighbour = &plan->node->doorbells[rank];
        if (rank != plan->space->local_rank && !neighbour->has_left &&
            life_was_cut_short(&neighbour->life))
            plan->died(plan->user, rank);
    }
    plan->looked(plan->user);
}

/* Returns false once the watch is being closed. */
static bool await_next_look(struct watch *watch)
{
    struct timespec until = clock_timespec(clock_deadline(LOOK_PERIOD));
    pthread_mutex_lock(&watch->lock);
    watch->has_started = true;
    pthread_cond_broadcast(&watch->changed);
    if (!watch->stopping)
        pthread_cond_timedwait(&watch->changed, &watch->lock, &until);
    bool goes_on = !watch->stopping;
    pthread_mutex_unlock(&watch->lock);
    return goes_on;
}

static void *run(void *argument)
{
    struct watch *watch = argument;
    const struct watch_plan *plan = &watch->plan;
    struct node_life *own = &plan->node->doorbells[plan->space->local_rank].life;
    bool is_held = life_begin(own);
    while (await_next_look(watch))
        look(plan);
    if (is_held)
        life_end(own);
    return NULL;
}

int watch_open(struct watch **opened, const struct watch_plan *plan)
{
    struct watch *watch = error_calloc(1, sizeof *watch, "init");
    *watch = (struct watch){.plan = *plan, .lock = PTHREAD_MUTEX_INITIALIZER};
    clock_condition_init(&watch->changed);
    int status = system_thread_start(&watch->thread, "isomem-watch", run, watch);
    if (status) {
        pthread_cond_destroy(&watch->changed);
        free(watch);
        return status;
    }
    pthread_mutex_lock(&watch->lock);
    while (!watch->has_started)
        pthread_cond_wait(&watch->changed, &watch->lock);
    pthread_mutex_unlock(&watch->lock);
    *opened = watch;
    return 0;
}

void watch_close(struct watch *watch)
{
    if (!watch)
        return;
    pthread_mutex_lock(&watch->lock);
    watch->stopping = true;
    pthread_cond_broadcast(&watch->changed);
    pthread_mutex_unlock(&watch->lock);
    pthread_join(watch->thread, NULL);
    pthread_cond_destroy(&watch->changed);
    free(watch);
}
