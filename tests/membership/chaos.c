/* Seeded faults on three machines: kills, stops, partitions, black holes and resets, at any moment
 * of the work, of a save and of a shrink. CHAOS_FIRST and CHAOS_RUNS choose other seeds. */
#include "../network/namespaces.h"
#include "common.h"

#include <time.h>

enum { HOSTS = 3, JOB_PES = 6, VALUES = 20000, GENERATIONS_MOST = 1000 };

/* In seconds. A shrink may need an attempt for each fault, in which it waits for a PE, for the
 * turns of the candidates, and for a start that fails. */
#define TIMEOUT 1.5
#define WAIT_TIMEOUT 2.0
#define FAULTS_MOST 4
#define SLACK 3.0
#define SHRINK_MOST (FAULTS_MOST * (2 * TIMEOUT + 0.5 * JOB_PES))

static volatile sig_atomic_t continued, must_end;
static double longest[2];

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void on_signal(int signal) { *(signal == SIGCONT ? &continued : &must_end) = true; }

/* Time in which this process was stopped does not count. */
static double lap(double since, double *most)
{
    if (!continued && now() - since > *most)
        *most = now() - since;
    continued = false;
    return now();
}

static long data[VALUES], saved_step = -1;
static const shmemx_object_t object = {data, sizeof data};

/* Its first word is the step, and the rest follow from that and the PE. */
static long pattern(long step, int pe, int i) { return i ? step * 31 + pe * 7L + i : step; }

static int resume(long *step)
{
    int npes = 0, status = shmemx_checkpoint_restore("chaos", NULL, 0, SHMEMX_NO_PE, &npes);
    int origin = npes ? (shmem_my_pe() + 1) % npes : 0;
    if (!status && !(status = shmemx_checkpoint_restore("chaos", &object, 1, origin, NULL))) {
        for (int i = 0; i < VALUES; i++)
            CHECK_EQUAL(data[i], pattern(data[0], origin, i));
        CHECK(data[0] >= saved_step);
    }
    CHECK(status != -ENOENT || saved_step < 0);
    *step = status ? 1000000L * shmem_n_pes() : data[0];
    if (status == -ENODATA)
        saved_step = -1;
    return status == -ENOENT || status == -ENODATA ? 0 : status;
}

/* Returns 1 when all are to end. */
static int work(long step)
{
    static long sums[VALUES];
    int count = step % 3 ? 4 : VALUES, npes = shmem_n_pes();
    for (int i = 0; i < VALUES; i++)
        data[i] = pattern(step, shmem_my_pe(), i);
    int status = step % 2 ? 0 : shmemx_checkpoint_save("chaos", &object, 1);
    saved_step = status || step % 2 ? saved_step : step;
    data[0] = must_end;
    if (status || (status = shmem_long_sum_reduce(SHMEM_TEAM_WORLD, sums, data, (size_t)count)))
        return status;
    long pairs = npes * (npes - 1L) / 2;
    for (int i = 1; i < count; i++)
        CHECK_EQUAL(sums[i], npes * pattern(step, 0, i) + 7 * pairs);
    return sums[0] > 0;
}

SCENARIO(works_amid_faults)
{
    signal(SIGCONT, on_signal);
    signal(SIGUSR1, on_signal);
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){
        .flags = SHMEMX_INIT_RETURN_ERRORS, .timeout = TIMEOUT, .wait_timeout = WAIT_TIMEOUT}));
    int status = 0;
    for (int generation = 0; !status; generation++) {
        SAY("generation %d: PE %d of %d\n", generation, shmem_my_pe(), shmem_n_pes());
        double since = now();
        long step;
        for (status = resume(&step); since = lap(since, &longest[0]), !status; usleep(5000))
            status = work(++step);
        if (status < 0) {
            CHECK(status != -EPROTO);
            status = shmemx_instance_shrink();
            lap(since, &longest[1]);
        }
    }
    SAY("%s; the longest waits were %.2f and %.2f s\n", status > 0 ? "finished" : "out", longest[0],
        longest[1]);
    CHECK(longest[0] < WAIT_TIMEOUT + SLACK && longest[1] < SHRINK_MOST);
    if (status > 0)
        shmemx_instance_abort();
}

static struct process *pes[JOB_PES];

static const char *cause_fault(void)
{
    int pe = (int)(lrand48() % JOB_PES), host = pe % HOSTS;
    int other = (host + 1 + (int)(lrand48() % (HOSTS - 1))) % HOSTS;
    switch (lrand48() % 7) {
    case 0:
    case 1: kill(pes[pe]->pid, SIGKILL); return text_of("kill %d", pe);
    case 2: kill(pes[pe]->pid, SIGSTOP); return text_of("stop %d", pe);
    case 3: host_do(host, "ip link set cable down"); return text_of("cut %d", host);
    case 4:
        host_filter(host, text_of("ip saddr 192.0.2.%d drop", other + 1));
        return text_of("hole from %d to %d", other, host);
    case 5:
        host_filter(host, "meta l4proto tcp reject with tcp reset");
        return text_of("resets at %d", host);
    default:
        host_filter(host, "");
        host_do(host, "ip link set cable up");
        kill(pes[pe]->pid, SIGCONT);
        return text_of("heal %d", pe);
    }
}

/* Two groups of one generation would both have a PE 0, or differ in their size. */
static bool is_one_job(void)
{
    static int sizes[GENERATIONS_MOST], taken[GENERATIONS_MOST];
    memset(sizes, 0, sizeof sizes);
    memset(taken, 0, sizeof taken);
    for (int i = 0; i < JOB_PES; i++) {
        for (char *at = pes[i]->out; (at = strstr(at, "generation "));) {
            long generation = strtol(at + strlen("generation "), &at, 10);
            long pe = strtol(at + strlen(": PE "), &at, 10),
                 size = strtol(at + strlen(" of "), &at, 10);
            if (generation >= GENERATIONS_MOST || taken[generation] >> pe & 1 ||
                (sizes[generation] && sizes[generation] != size))
                return false;
            taken[generation] |= 1 << pe;
            sizes[generation] = (int)size;
        }
    }
    return true;
}

static void heal_all(void)
{
    for (int host = 0; host < HOSTS; host++) {
        host_filter(host, "");
        host_do(host, "ip link set cable up; ip neigh flush all");
    }
    for (int pe = 0; pe < JOB_PES; pe++) {
        kill(pes[pe]->pid, SIGCONT);
        kill(pes[pe]->pid, SIGUSR1);
    }
}

static void run_seed(long seed)
{
    /* The short pauses meet the shrink that a kill begins, and the long ones those after a timeout.
     */
    static const long pauses_us[] = {3000, 30000, 1200000, 3500000};
    char story[256] = "";
    srand48(seed);
    for (int pe = 0; pe < JOB_PES; pe++)
        pes[pe] = hosts_start_dealt(pe, JOB_PES, "works_amid_faults",
                                    WORDS("ISOMEM_LINK_TIMEOUT=1", "SHMEM_SYMMETRIC_SIZE=1M"));
    for (int pe = 0; pe < JOB_PES; pe++)
        process_await_output(pes[pe], "generation 0");
    for (long faults = 1 + lrand48() % FAULTS_MOST; faults--;) {
        snprintf(strchr(story, '\0'), sizeof story - strlen(story), "%s, ", cause_fault());
        long pause = pauses_us[lrand48() % (faults ? 4 : 2) + (faults ? 0 : 2)];
        usleep((useconds_t)(lrand48() % pause));
    }
    heal_all();
    int finished = 0, killed = 0;
    bool is_right = true;
    for (int pe = 0; pe < JOB_PES; pe++) {
        int status = process_finish(pes[pe])->status;
        is_right &= !status || (status == 128 + SIGKILL && strstr(story, text_of("kill %d", pe)));
        finished += count_text(pes[pe]->out, "finished");
        killed += status != 0;
    }
    is_right &= is_one_job();
    print_message("seed %ld: %s%d killed, %d finished\n", seed, story, killed, finished);
    for (int pe = 0; pe < JOB_PES && (!is_right || getenv("CHAOS_VERBOSE")); pe++)
        print_message("-- PE %d, status %d:\n%.400s%.500s", pe, pes[pe]->status, pes[pe]->out,
                      pes[pe]->err);
    assert_true(is_right);
}

LISTED_TEST(faults_never_give_two_jobs_a_wrong_sum_or_a_long_wait)
{
    long first = getenv("CHAOS_FIRST") ? number_in("CHAOS_FIRST") : 1;
    long runs = getenv("CHAOS_RUNS") ? number_in("CHAOS_RUNS") : 3;
    hosts_make_switched(HOSTS);
    for (long seed = first; seed < first + runs; seed++)
        run_seed(seed);
}
