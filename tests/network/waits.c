/* The table of long waits names the PE that a remote operation is stuck on. */
#include "listed.h"

#include <shmem.h>
#include <signal.h>

static long word;

/* PE 0 stops PE 2, whose threads then serve nothing, and aims an operation at it. */
SCENARIO(stuck)
{
    shmem_init();
    char *block = shmem_malloc(64 * MIB);
    const char *call = getenv("CALL");
    CHECK(call);
    word = getpid();
    shmem_barrier_all();
    if (shmem_my_pe() == 0) {
        kill((pid_t)shmem_g(&word, 2), SIGSTOP);
        usleep(100000);
        shmem_p(&word, 0, 1);
        if (!strcmp(call, "shmem_long_g"))
            shmem_g(&word, 2);
        else if (!strcmp(call, "shmem_putmem"))
            shmem_putmem(block, block, 64 * MIB, 2);
        shmem_p(&word, 0, 2);
        shmem_quiet();
    }
    pause();
}

LISTED_TEST(the_table_names_the_target_of_a_stuck_operation)
{
    static const char *const calls[] = {"shmem_long_g", "shmem_putmem", "shmem_quiet"};
    struct process *jobs[3];
    for (int i = 0; i < 3; i++)
        jobs[i] = job_start(3, "stuck",
                            WORDS("ISOMEM_NODE_SIZE=1", "ISOMEM_HANG_TIMEOUT=1.5",
                                  "ISOMEM_HANG_ABORT=on", text_of("CALL=%s", calls[i])));
    for (int i = 0; i < 3; i++)
        assert_contains(process_finish(jobs[i])->err, calls[i],
                        "PE 2, on another machine, has not answered");
}
