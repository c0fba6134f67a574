/* Progress, deadlines, threads, and what teams and messages cost. */
#include "calls.h"
#include "folders.h"

#include <errno.h>
#include <pthread.h>

static void sum_over(shmem_team_t team, int *value, shmemx_request_t *request)
{
    CHECK(!shmemx_team_allreduce(team, value, value, 1, SHMEMX_TYPE_INT32, SHMEMX_OP_SUM, request));
}

SCENARIO(thousand_teams)
{
    enum { TEAMS = 1000 };
    static shmem_team_t teams[TEAMS];
    static shmemx_request_t requests[TEAMS];
    static int sums[TEAMS];
    shmem_init();
    sum_over(WORLD, sums, requests);
    CHECK(!shmemx_request_wait(requests, 0));
    shmem_barrier_all();
    int threads = count_entries("/proc/self/task"), descriptors = count_entries("/proc/self/fd");
    /* Three rounds need more slots than there are, unless they are given back. */
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < TEAMS; i++)
            teams[i] = team_of_all();
        for (int turn = 0; turn < TEAMS; turn++) {
            int i = shmem_my_pe() % 2 ? TEAMS - 1 - turn : turn;
            sums[i] = i;
            sum_over(teams[i], &sums[i], &requests[i]);
        }
        for (int i = 0; i < TEAMS; i++)
            CHECK(!shmemx_request_wait(&requests[i], 0) && sums[i] == i * shmem_n_pes());
        CHECK(!call_one(5, teams[TEAMS - 1], 20 * KIB, 0, NULL));
        CHECK(count_entries("/proc/self/task") <= threads);
        CHECK(count_entries("/proc/self/fd") <= descriptors);
        for (int i = 0; i < TEAMS; i++)
            shmem_team_destroy(teams[i]);
        shmem_barrier_all();
    }
    shmem_finalize();
}

LISTED_TEST(a_thousand_teams_need_no_more_threads_or_descriptors)
{
    assert_clean_both_ways(2, "thousand_teams");
}

/* PE 0 calls nothing until PE 1 has finished every call, and says so through a pipe. */
SCENARIO(computes_meanwhile)
{
    shmem_init();
    shmemx_request_t requests[CALLS] = {0};
    static char message[MIB];
    bool computes = shmem_my_pe() == 0;
    for (int kind = 0; kind < COLLECTIVES; kind++)
        CHECK(!call_one(kind, WORLD, PART_MOST, 0, computes ? &requests[kind] : NULL));
    char byte = 0;
    int pipe_end = (int)strtol(getenv(computes ? "READ_END" : "WRITE_END"), NULL, 10);
    if (computes) {
        memset(message, 7, sizeof message);
        CHECK(!shmemx_team_send(WORLD, message, sizeof message, 1, 0, &requests[COLLECTIVES]));
        CHECK(read(pipe_end, &byte, 1) == 1);
    } else {
        CHECK(!shmemx_team_recv(WORLD, message, sizeof message, 0, 0, NULL, NULL));
        CHECK(message[MIB - 1] == 7 && write(pipe_end, &byte, 1) == 1);
    }
    for (int i = 0; i < CALLS; i++)
        CHECK(!shmemx_request_wait(&requests[i], 0));
    shmem_finalize();
}

LISTED_TEST(requests_move_on_while_the_caller_is_away)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    for (int node_size = 1; node_size <= 2; node_size++) {
        struct process *pes[2];
        by_hand_run(pes, 2, "computes_meanwhile",
                    WORDS(text_of("READ_END=%d", ends[0]), text_of("WRITE_END=%d", ends[1]),
                          text_of("ISOMEM_NODE_SIZE=%d", node_size)));
        assert_clean(pes[0]);
        assert_clean(pes[1]);
    }
    close(ends[0]);
    close(ends[1]);
}

SCENARIO(waits_too_briefly)
{
    shmem_init();
    shmem_team_t team = team_of_all();
    shmemx_request_t sum = NULL, receive = NULL;
    int value = 1, word = 0;
    if (shmem_my_pe() == 0) {
        sum_over(team, &value, &sum);
        CHECK(!shmemx_team_recv(team, &word, sizeof word, SHMEMX_ANY_PE, 3, NULL, &receive));
        CHECK_EQUAL(shmemx_request_test(&sum), -EINPROGRESS);
        CHECK_EQUAL(shmemx_request_wait(&sum, 0.01), -ETIME);
        CHECK_EQUAL(shmemx_request_wait(&receive, 0.01), -ETIME);
        CHECK(sum && receive);
    }
    shmem_barrier_all();
    if (shmem_my_pe() == 1) {
        sum_over(team, &value, NULL);
        CHECK(!shmemx_team_send(team, &value, sizeof value, 0, 3, NULL));
    }
    /* Requests outlive their team. */
    shmem_team_destroy(team);
    CHECK(!shmemx_request_wait(&sum, 60) && !shmemx_request_wait(&receive, 60));
    CHECK(value == 2 && word == (shmem_my_pe() ? 0 : 2) && !sum && !receive);
    shmem_finalize();
}

LISTED_TEST(a_request_survives_its_deadline_and_its_team)
{
    assert_clean_both_ways(2, "waits_too_briefly");
}

static size_t resident_bytes(void)
{
    char text[128] = "", *rest;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(text, sizeof text, file));
    fclose(file);
    strtoul(text, &rest, 10);
    return strtoul(rest, NULL, 10) * (size_t)getpagesize();
}

/* PE 1 waits in a barrier, and so reads all that is sent to it: 64 MiB, in small messages. */
SCENARIO(floods)
{
    enum { MESSAGES = 4096, WORDS_EACH = 4096 };
    static int words[MESSAGES + WORDS_EACH];
    static shmemx_request_t requests[MESSAGES];
    shmem_init();
    for (int i = 0; i < MESSAGES + WORDS_EACH; i++)
        words[i] = i;
    size_t before = resident_bytes(), bytes = WORDS_EACH * sizeof *words;
    for (int i = 0; shmem_my_pe() == 0 && i < MESSAGES; i++)
        CHECK(!shmemx_team_send(WORLD, &words[i], bytes, 1, 0, &requests[i]));
    if (shmem_my_pe() == 0)
        CHECK_EQUAL(shmemx_request_wait(&requests[MESSAGES - 1], 0.3), -ETIME);
    shmem_barrier_all();
    CHECK(*SANITIZE || resident_bytes() < before + 24 * MIB);
    for (int i = 0; i < MESSAGES; i++) {
        if (shmem_my_pe() == 0) {
            CHECK(!shmemx_request_wait(&requests[i], 0));
            continue;
        }
        CHECK(!shmemx_team_recv(WORLD, words, bytes, 0, 0, NULL, NULL));
        CHECK(words[0] == i && words[WORDS_EACH - 1] == i + WORDS_EACH - 1);
    }
    shmem_finalize();
}

LISTED_TEST(messages_that_nobody_asked_for_take_bounded_memory_and_keep_their_order)
{
    assert_clean_both_ways(2, "floods");
}

struct worker {
    pthread_t thread;
    shmem_team_t team;
    int tag;
};

static void *work(void *argument)
{
    const struct worker *worker = argument;
    int npes = shmem_n_pes(), next = (shmem_my_pe() + 1) % npes;
    for (int round = 0; round < 100; round++) {
        int value = round, sent = round + worker->tag, received = -1;
        shmemx_request_t sum = NULL, send;
        sum_over(worker->team, &value, round % 2 ? &sum : NULL);
        CHECK(!shmemx_team_send(WORLD, &sent, sizeof sent, next, worker->tag, &send));
        CHECK(!shmemx_team_recv(WORLD, &received, sizeof received, SHMEMX_ANY_PE, worker->tag, NULL,
                                NULL));
        CHECK(!shmemx_request_wait(&sum, 0) && !shmemx_request_wait(&send, 0));
        CHECK(value == round * npes && received == sent);
    }
    return NULL;
}

SCENARIO(threads)
{
    struct worker workers[3];
    int provided;
    CHECK(!shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided));
    for (int i = 0; i < 3; i++) {
        workers[i] = (struct worker){.team = team_of_all(), .tag = i};
        CHECK(!pthread_create(&workers[i].thread, NULL, work, &workers[i]));
    }
    for (int i = 0; i < 3; i++)
        CHECK(!pthread_join(workers[i].thread, NULL));
    shmem_finalize();
}

LISTED_TEST(threads_share_messages_and_have_teams_of_their_own)
{
    assert_clean_both_ways(3, "threads");
}

SCENARIO(all_sizes)
{
    shmem_init();
    for (size_t bytes = 8; bytes <= PART_MOST; bytes *= 32)
        for (int kind = 0; kind < COLLECTIVES; kind++)
            CHECK(!call_one(kind, WORLD, bytes, 1, NULL));
    shmem_finalize();
}

/* So it is with the large messages of full machines, and whenever the credit is used up. */
LISTED_TEST(collectives_complete_if_each_send_waits_for_its_receive)
{
    for (int npes = 2; npes <= 5; npes += 3)
        for (int node_size = 1; node_size <= 5; node_size += 2)
            assert_clean(
                job_run(npes, "all_sizes",
                        WORDS("ISOMEM_TEST_FLIP=64", text_of("ISOMEM_NODE_SIZE=%d", node_size))));
}

SCENARIO(root_only_reads)
{
    static const long constant[] = {1, 2, 3};
    static long dest[3], sync[SHMEM_BCAST_SYNC_SIZE];
    shmem_init();
    int me = shmem_my_pe();
    shmem_broadcast64(dest, constant, 3, 0, 0, 0, shmem_n_pes(), sync);
    CHECK_EQUAL(dest[2], me ? 3 : 0);
    shmemx_request_t requests[2];
    long values[2] = {0};
    for (int i = 0; i < 2; i++) {
        void *buffer = me ? &values[i] : (void *)constant;
        CHECK(!shmemx_team_broadcast(team_of_all(), buffer, buffer, sizeof(long), 0, &requests[i]));
    }
    for (int i = 0; i < 2; i++)
        CHECK(!shmemx_request_wait(&requests[i], 0) && values[i] == (me != 0));
    shmem_finalize();
}

LISTED_TEST(a_root_in_place_may_give_constant_data_to_two_teams_at_once)
{
    assert_clean_both_ways(3, "root_only_reads");
}

SCENARIO(leaves_requests_open)
{
    shmem_init();
    shmemx_request_t requests[2];
    CHECK(!call_one(CALLS - 1, WORLD, 8, 0, &requests[0]));
    if (shmem_my_pe() == 0)
        CHECK(!call_one(7, team_of_all(), 8, 0, &requests[1]));
    shmem_finalize();
}

LISTED_TEST(open_requests_do_not_hold_up_finalize)
{
    assert_clean_both_ways(2, "leaves_requests_open");
}

LISTED_TEST(calls_and_waits_are_traced)
{
    char path[] = "trace-XXXXXX";
    static char text[1 << 16];
    FILE *file = fdopen(mkstemp(path), "r");
    struct process *job = process_run(
        WORDS(OSHRUN, "-np", "2", "--trace", path, self_path(), "waits_too_briefly"), NULL);
    assert_true(fread(text, 1, sizeof text - 1, file) > 0);
    fclose(file);
    unlink(path);
    assert_int_equal(job->status, 0);
    assert_int_equal(count_text(text, "\"shmemx_team_allreduce\",\"cat\":\"collective\""), 2);
    assert_int_equal(count_text(text, "\"cat\":\"message\""), 2);
    assert_int_equal(count_text(text, "\"shmemx_request_wait\",\"cat\":\"wait\""), 4);
}
