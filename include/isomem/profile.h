/* Not for programs: what the Python package asks of the profiler. */
#ifndef ISOMEM_PROFILE_H
#define ISOMEM_PROFILE_H

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Not 0 while calls are profiled or traced. They then count at the line of shmemx_set_wait_site().
 */
int isomem_profile_is_on(void);

/* For an instance that will end without a finalize: sends this PE's part of the current instance's
 * profile to PE 0, which reports when it drops the instance. */
void isomem_profile_hand_in(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
