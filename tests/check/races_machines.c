/* Races in a job of two machines with two PEs each, as ISOMEM_NODE_SIZE=2 pretends. */
#include "pair.h"

#include <stdlib.h>

void pair_start(void)
{
    setenv("ISOMEM_NODE_SIZE", "2", true);
    shmem_init();
}

PAIR(the_shared_team_orders_no_other_machine, 4, "data race on PE 3")
{
    if (me == 0)
        AT(shmem_int_p(&x, 1, 3));
    shmem_quiet();
    for (int round = 0; round < 20; round++)
        shmem_team_sync(fixed ? SHMEM_TEAM_WORLD : SHMEM_TEAM_SHARED);
    if (me == 3)
        AT(LOAD(x));
}

PAIR(a_store_through_a_pointer_and_a_get_from_afar, 4, "write by PE 2: a store")
{
    if (me == 2)
        AT(STORE(*(int *)shmem_ptr(&x, 3), 1));
    FIX(shmem_sync_all());
    if (me == 1)
        AT(shmem_int_g(&x, 3));
}

/* The machines sync at their own pace, and only the second forgets one. */
PAIR(each_machine_has_rounds_of_its_own, 4, "data race on PE 3")
{
    for (int round = 0; round < (me < 2 ? 200 : 50); round++) {
        if (me % 2 == 0)
            STORE(*(int *)shmem_ptr(&y, me + 1), round);
        shmem_team_sync(SHMEM_TEAM_SHARED);
        LOAD(y);
        shmem_team_sync(SHMEM_TEAM_SHARED);
    }
    if (me == 2)
        AT(shmem_int_p(&x, 1, 3));
    FIX((shmem_quiet(), shmem_team_sync(SHMEM_TEAM_SHARED)));
    if (me == 3)
        AT(LOAD(x));
}
