/* Profiles and traces: what runtime/ and the fronts ask of them.
 *
 *   context_ops.c, instance_ops.c   wrap the tables of core/ops.h, and make a span of each call
 *   recorder.c                      counts and times a thread's spans, by their place in the
 * program rounds.c                        keeps how long each collective of a team has waited
 *   trace.c                         writes spans as events
 *   summary.c                       packs what one PE has recorded
 *   courier.c                       takes summaries, and the events of other machines, to PE 0
 *   job.c, blame.c                  merge the summaries, and work out who waited for whom
 *   advice.c, tables.c              say what the job's profile shows
 *   report.c, page.c                print that as text, and as HTML
 *
 * All functions but profile_open() do nothing for an instance without a profiler. */
#pragma once

#include "core/instance.h"

/* All PEs must agree on these. They do not overlap those of `enum check_mode`. */
enum profile_mode { PROFILE_REPORT = 1 << 8, PROFILE_TRACE = 1 << 9 };

unsigned profile_mode(const struct settings *settings);
size_t profile_control_bytes(const struct settings *settings);

/* An instance's files have the greatest number that any of its PEs gives here. So they overwrite
 * none of an earlier instance, even if that had another process as its PE 0. */
uint64_t profile_next_number(void);

/* Every PE opens after the checker, which wraps the instance's table; once all have, each starts.
 * After an error the caller still stops and closes. */
int profile_open(struct instance *instance, uint64_t number);
int profile_start(struct instance *instance);

/* As shmem_pcontrol(), for all instances. */
void profile_control(int level);

/* How long a PE waits for the next summary or receipt: where all PEs are known to be ending, and
 * where they may not be. */
#define PROFILE_PATIENCE_TOGETHER (30 * SECOND)
#define PROFILE_PATIENCE_ALONE (2 * SECOND)

/* Ends this PE's recording. Any PE but the first hands in its summary, and waits for the receipt.
 */
void profile_hand_in(struct instance *instance, int64_t patience);

/* The same, and PE 0 then waits for the others' summaries, and reports on those that have come. */
void profile_finish(struct instance *instance, int64_t patience);

/* For a process that ends at once, and may be in a signal handler: completes the trace's file. */
void profile_abandon(struct instance *instance);

/* The first comes before the instance's messages are closed, and the second after. */
void profile_stop(struct instance *instance);
void profile_close(struct instance *instance);
