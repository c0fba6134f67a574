#include "runtime/ops.h"

#include "collective/queue.h"
#include "core/lock.h"
#include "core/wait_until.h"
#include "experts/experts.h"
#include "kernel/launch.h"
#include "kernel/notify.h"
#include "queue/queue.h"
#include "team/tagged.h"

const struct instance_ops instance_ops_direct = {.wait_until = wait_until_direct,
                                                 .lock_set = lock_set_direct,
                                                 .lock_test = lock_test_direct,
                                                 .lock_clear = lock_clear_direct,
                                                 .team_meet = team_meet_direct,
                                                 .team_minimum = collective_minimum,
                                                 .collective = collective_run_direct,
                                                 .collective_start = queue_start_direct,
                                                 .message = tagged_run_direct,
                                                 .request_finish = request_finish_direct,
                                                 .experts_route = route_start,
                                                 .experts_transfer = transfer_start,
                                                 .queue_push = queue_push,
                                                 .queue_pop = queue_pop,
                                                 .queue_flush = queue_flush,
                                                 .queue_finish = queue_finish,
                                                 .queue_handle = queue_handle,
                                                 .launch = launch_direct,
                                                 .block_sync = block_sync_direct,
                                                 .notify_record = notify_record_direct};
