/* The programs that the network tests run. */
#include "harness.h"

#include <shmemx.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static long counter, total, flag;

static void say_ready(void)
{
    shmem_barrier_all();
    printf("ready %d\n", getpid());
    fflush(stdout);
}

static long value_of(int pe, size_t i) { return (long)pe * 1000003 + (long)i; }

static void exchange_bulk(size_t count)
{
    int me = shmem_my_pe(), npes = shmem_n_pes(), previous = (me + npes - 1) % npes;
    long *source = shmem_malloc(count * sizeof *source), *dest = shmem_malloc(count * sizeof *dest);
    for (size_t i = 0; i < count; i++)
        source[i] = value_of(me, i);
    shmem_put(dest, source, count, (me + 1) % npes);
    shmem_barrier_all();
    for (size_t i = 0; i < count; i++)
        CHECK_EQUAL(dest[i], value_of(previous, i));
    shmem_sum_reduce(SHMEM_TEAM_WORLD, dest, source, count);
    for (size_t i = 0; i < count; i++)
        CHECK_EQUAL(dest[i], value_of(npes * (npes - 1) / 2, (size_t)npes * i));
    shmem_broadcast(SHMEM_TEAM_WORLD, dest, source, count, npes - 1);
    for (size_t i = 0; i < count; i++)
        CHECK_EQUAL(dest[i], value_of(npes - 1, i));
    shmem_free(dest);
    shmem_free(source);
}

static void exchange_small(void)
{
    int me = shmem_my_pe(), npes = shmem_n_pes();
    long *source = shmem_malloc((size_t)npes * sizeof *source),
         *dest = shmem_malloc((size_t)npes * sizeof *dest);
    for (int pe = 0; pe < npes; pe++)
        source[pe] = value_of(me, (size_t)pe);
    shmem_fcollect(SHMEM_TEAM_WORLD, dest, source, 1);
    for (int pe = 0; pe < npes; pe++)
        CHECK_EQUAL(dest[pe], value_of(pe, 0));
    shmem_collect(SHMEM_TEAM_WORLD, dest, source, (size_t)me % 2);
    for (int pe = 1, i = 0; pe < npes; pe += 2, i++)
        CHECK_EQUAL(dest[i], value_of(pe, 0));
    shmem_sum_inscan(SHMEM_TEAM_WORLD, dest, source, 1);
    CHECK_EQUAL(dest[0], value_of(me * (me + 1) / 2, 0));
    shmem_alltoall(SHMEM_TEAM_WORLD, dest, source, 1);
    for (int pe = 0; pe < npes; pe++)
        CHECK_EQUAL(dest[pe], value_of(pe, (size_t)me));
    shmem_free(dest);
    shmem_free(source);
}

/* Neighbours' instructions and the network's thread meet on one word. */
static void count_together(long rounds)
{
    for (long i = 1; i <= rounds; i++) {
        if (i % 1000)
            shmem_atomic_inc(&counter, 0);
        else
            CHECK(shmem_atomic_fetch_inc(&counter, 0) >= i - 1);
    }
    shmem_barrier_all();
    CHECK_EQUAL(shmem_g(&counter, 0), rounds * shmem_n_pes());
}

SCENARIO(exchange)
{
    shmem_init();
    exchange_bulk(shmem_n_pes() > 8 ? 5000 : MIB / 2);
    exchange_small();
    count_together(shmem_n_pes() > 8 ? 1000 : 50000);
    printf("PE %d of %d shares memory with %d\n", shmem_my_pe(), shmem_n_pes(),
           shmem_team_n_pes(SHMEM_TEAM_SHARED));
    shmem_finalize();
}

SCENARIO(twice)
{
    scenario_exchange();
    counter = 0;
    scenario_exchange();
}

SCENARIO(make_id)
{
    shmemx_uniqueid_t id;
    CHECK(!shmemx_get_uniqueid(&id));
    fputs("ID=", stdout);
    for (size_t i = 0; i < sizeof id.bytes; i++)
        printf("%02x", (unsigned char)id.bytes[i]);
}

SCENARIO(exchange_by_id)
{
    const char *digits = getenv("ID"), *pe = getenv("ISOMEM_PE");
    shmemx_uniqueid_t id = {0};
    for (size_t i = 0; digits && i < sizeof id.bytes; i++)
        id.bytes[i] = (char)strtol((char[]){digits[2 * i], digits[2 * i + 1], '\0'}, NULL, 16);
    shmemx_init_attr_t attr = {.my_pe = pe ? (int)strtol(pe, NULL, 10) : 0, .n_pes = 4, .id = &id};
    if (shmemx_init_attr(&attr))
        exit(EXIT_FAILURE);
    scenario_exchange();
    shmem_finalize();
}

SCENARIO(wait_for_ever)
{
    shmem_init();
    say_ready();
    shmem_wait_until(&flag, SHMEM_CMP_NE, 0);
}

SCENARIO(exit_all)
{
    shmem_init();
    if (shmem_my_pe() == 1)
        shmem_global_exit(0);
    shmem_wait_until(&flag, SHMEM_CMP_NE, 0);
}

SCENARIO(different_collectives)
{
    shmem_init();
    if (shmem_my_pe() == 0)
        shmem_barrier_all();
    else
        shmem_sum_reduce(SHMEM_TEAM_WORLD, &total, &counter, 1);
    shmem_finalize();
}

/* Neither PE calls the library while the small put must travel, nor PE 1 while PE 0 fetches. */
SCENARIO(no_help)
{
    shmem_init();
    usleep(20000);
    if (shmem_my_pe() == 0) {
        CHECK_EQUAL(shmem_atomic_fetch_add(&counter, 5, 1), 0);
        usleep(20000);
        shmem_atomic_set(&flag, 1, 1);
    }
    while (!__atomic_load_n(&flag, __ATOMIC_ACQUIRE))
        usleep(100);
    if (shmem_my_pe() == 1)
        shmem_atomic_set(&flag, __atomic_load_n(&counter, __ATOMIC_ACQUIRE), 0);
    while (shmem_my_pe() == 1 && !__atomic_load_n(&total, __ATOMIC_ACQUIRE))
        usleep(100);
    if (shmem_my_pe() == 0) {
        CHECK_EQUAL(flag, 5);
        shmem_atomic_set(&total, 1, 1);
    }
    shmem_finalize();
}

static struct rusage usage(void)
{
    struct rusage now;
    getrusage(RUSAGE_SELF, &now);
    return now;
}

/* A thread that woke by a timer would be switched to some hundred times in one pause. */
SCENARIO(idle)
{
    shmem_init();
    count_together(10);
    long switches = 100;
    for (int pause = 0; pause < 50 && switches > 10; pause++) {
        switches = usage().ru_nvcsw;
        usleep(100000);
        switches = usage().ru_nvcsw - switches;
    }
    CHECK(switches <= 10);
    shmem_finalize();
}

/* The target is stopped while 256 MiB of small puts are aimed at it. */
SCENARIO(outrun)
{
    static char block[4096];
    shmem_init();
    total = getpid();
    shmem_barrier_all();
    if (shmem_my_pe() == 0) {
        pid_t target = (pid_t)shmem_g(&total, 1);
        kill(target, SIGSTOP);
        if (!fork()) {
            usleep(500000);
            _exit(kill(target, SIGCONT));
        }
        long before = usage().ru_maxrss;
        for (size_t i = 0; i < 256 * MIB / sizeof block; i++)
            shmem_putmem(block, block, sizeof block, 1);
        printf("grew %ld\n", (usage().ru_maxrss - before) / 1024);
    }
    shmem_finalize();
}

static void handler(int signal) { (void)signal; }

SCENARIO(footprint)
{
    static const int signals[] = {SIGSEGV, SIGBUS,  SIGILL,  SIGFPE,
                                  SIGHUP,  SIGALRM, SIGABRT, SIGTERM};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        signal(signals[i], handler);
    shmem_init();
    count_together(10);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        CHECK(signal(signals[i], SIG_DFL) == handler);
    CHECK(!getenv("UCX_TLS"));
    char line[1024];
    FILE *maps = fopen("/proc/self/maps", "re");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "libucp") || strstr(line, "libpmix"))
            fputs(line, stdout);
    fclose(maps);
    shmem_finalize();
}
