/* Symmetric pages lie on their owner's NUMA node, whoever touches them first. */
#include "listed.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <shmemx.h>
#include <sys/syscall.h>

#define BYTES (8 * MIB)

static char global[BYTES];

/* The first CPU of a node, or -1. */
static int cpu_of(int node)
{
    char text[32] = "";
    FILE *list = fopen(text_of("/sys/devices/system/node/node%d/cpulist", node), "re");
    if (list)
        CHECK(fgets(text, sizeof text, list) && !fclose(list));
    return *text >= '0' ? (int)strtol(text, NULL, 10) : -1;
}

/* Node 0 for PE 0, and node 1 for PE 1. */
static int bind_to_own_node(void)
{
    const char *pe = getenv("ISOMEM_PE");
    int node = pe && *pe == '1';
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu_of(node), &cpus);
    CHECK(!sched_setaffinity(0, sizeof cpus, &cpus));
    return node;
}

static void check_node(const char *object, int wanted)
{
    for (size_t at = 64 * KIB; at < BYTES; at += 64 * KIB) {
        int node = -1;
        CHECK(!syscall(SYS_get_mempolicy, &node, NULL, 0, object + at, MPOL_F_NODE | MPOL_F_ADDR));
        CHECK_EQUAL(node, wanted);
    }
}

static void check_after_peer_writes(int node)
{
    shmem_init();
    char *objects[] = {global, shmem_malloc(BYTES),
                       shmem_malloc_with_hints(BYTES, SHMEMX_MALLOC_SPARSE)};
    for (int i = 0; i < 3; i++) {
        memset(shmem_ptr(objects[i], 1 - shmem_my_pe()), 1, BYTES);
        shmem_barrier_all();
        check_node(objects[i], node);
    }
    shmem_finalize();
}

SCENARIO(bound) { check_after_peer_writes(bind_to_own_node()); }

/* As numactl would, each PE asks for the node that it does not run on. */
SCENARIO(with_policy)
{
    int other = 1 - bind_to_own_node();
    CHECK(!syscall(SYS_set_mempolicy, MPOL_BIND, &(unsigned long){1UL << other}, 64));
    check_after_peer_writes(other);
}

static void run(const char *scenario)
{
    cpu_set_t allowed;
    assert_false(sched_getaffinity(0, sizeof allowed, &allowed));
    for (int node = 0; node < 2; node++)
        SKIP_IF(cpu_of(node) < 0 || !CPU_ISSET(cpu_of(node), &allowed),
                "this needs two NUMA nodes; 'make test-rdma' has them");
    assert_clean(job_run(2, scenario, NULL));
}

LISTED_TEST(pages_lie_on_their_owners_node) { run("bound"); }
LISTED_TEST(pages_follow_their_owners_policy) { run("with_policy"); }
