/* A launcher with PMI-1 that the test plays itself. It allows no more than the protocol promises,
 * and has the habits of the launchers that are not installed. */
#include "launchers.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <time.h>

#define RANKS 3
#define VALUES_MOST 4096
/* The library's own timeouts come before this, and ctest's after it. */
#define PATIENCE_S 75

struct mock {
    size_t value_most;
    const char *mapping; /* NULL: it has none */
    const char *fault;   /* how it answers the first put, in place of doing it; "" for silence */
    struct rank {
        struct process *process;
        int socket, inits, finalizes;
    } ranks[RANKS];
    int in_barrier, stored, visible;
    struct {
        char key[64], value[1024];
    } values[VALUES_MOST];
};

static void answer(const struct rank *rank, const char *line)
{
    /* In two parts, as a stream may deliver it. */
    size_t half = strlen(line) / 2;
    send(rank->socket, line, half, MSG_NOSIGNAL);
    send(rank->socket, line + half, strlen(line) - half, MSG_NOSIGNAL);
}

static const char *mock_find(const struct mock *mock, const char *key, int count)
{
    for (int i = 0; i < count; i++)
        if (!strcmp(mock->values[i].key, key))
            return mock->values[i].value;
    return strcmp(key, "PMI_process_mapping") ? NULL : mock->mapping;
}

static void mock_put(struct mock *mock, const struct rank *rank, const char *line)
{
    if (mock->fault) {
        answer(rank, mock->fault);
        return;
    }
    assert_true(mock->stored < VALUES_MOST);
    char *key = mock->values[mock->stored].key, *value = mock->values[mock->stored].value;
    assert_int_equal(sscanf(line, "cmd=put kvsname=job key=%63[^ =] value=%1023s", key, value), 2);
    assert_true(strlen(value) < mock->value_most);
    assert_null(mock_find(mock, key, mock->stored++));
    answer(rank, "cmd=put_result\n");
}

static void mock_barrier(struct mock *mock)
{
    if (++mock->in_barrier < RANKS)
        return;
    mock->in_barrier = 0;
    mock->visible = mock->stored;
    for (int i = 0; i < RANKS; i++)
        answer(&mock->ranks[i], "cmd=barrier_out\n");
}

static void mock_handle(struct mock *mock, struct rank *rank, const char *line)
{
    char key[64];
    assert_int_equal(count_text(line, "\n"), 1);
    assert_int_equal(rank->finalizes, 0);
    if (!strcmp(line, "cmd=init pmi_version=1 pmi_subversion=1\n")) {
        assert_int_equal(rank->inits++, 0);
        answer(rank, "cmd=response_to_init rc=0\n");
        return;
    }
    assert_int_equal(rank->inits, 1);
    if (!strcmp(line, "cmd=get_maxes\n")) {
        answer(rank, text_of("vallen_max=%zu  cmd=maxes more=1 keylen_max=64\n", mock->value_most));
    } else if (!strcmp(line, "cmd=get_my_kvsname\n")) {
        answer(rank, "cmd=my_kvsname kvsname=job\n");
    } else if (!strcmp(line, "cmd=barrier_in\n")) {
        mock_barrier(mock);
    } else if (!strcmp(line, "cmd=finalize\n")) {
        rank->finalizes++;
        answer(rank, "cmd=finalize_ack\n");
    } else if (sscanf(line, "cmd=get kvsname=job key=%63s", key) == 1) {
        const char *value = mock_find(mock, key, mock->visible);
        answer(rank, value ? text_of("cmd=get_result value=%s\n", value)
                           : "cmd=get_result rc=-1 value=unknown\n");
    } else {
        mock_put(mock, rank, line);
    }
}

static void mock_give_up(const struct mock *mock)
{
    for (int i = 0; i < RANKS; i++)
        kill(mock->ranks[i].process->pid, SIGKILL);
    for (int i = 0; i < RANKS; i++) {
        const struct process *rank = process_finish(mock->ranks[i].process);
        print_error("Rank %d has the status %d, and printed:\n%s%s", i, rank->status, rank->out,
                    rank->err);
    }
    fail_msg("the ranks have not ended; %d are in the barrier", mock->in_barrier);
}

/* Like Intel's launcher, it waits for no process until all sockets are closed. */
static struct mock *mock_run(size_t value_most, const char *mapping, const char *fault,
                             const char *script)
{
    static struct mock mock;
    memset(&mock, 0, sizeof mock);
    mock.value_most = value_most, mock.mapping = mapping, mock.fault = fault;
    struct pollfd sockets[RANKS];
    for (int i = 0; i < RANKS; i++) {
        int ends[2];
        assert_false(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) ||
                     fcntl(ends[0], F_SETFD, FD_CLOEXEC));
        mock.ranks[i].socket = ends[0];
        mock.ranks[i].process =
            process_start(WORDS("sh", "-c", script, self_path()),
                          WORDS(text_of("PMI_FD=%d", ends[1]), text_of("PMI_RANK=%d", i),
                                text_of("PMI_SIZE=%d", RANKS)));
        sockets[i] = (struct pollfd){ends[0], POLLIN, 0};
        close(ends[1]);
    }
    time_t deadline = time(NULL) + PATIENCE_S;
    for (int open = RANKS; open;) {
        assert_true(poll(sockets, RANKS, 1000) >= 0);
        if (time(NULL) > deadline)
            mock_give_up(&mock);
        for (int i = 0; i < RANKS; i++) {
            char line[1025] = "";
            if (!sockets[i].revents)
                continue;
            if (read(sockets[i].fd, line, sizeof line - 1) > 0) {
                mock_handle(&mock, &mock.ranks[i], line);
            } else {
                sockets[i].fd = -1;
                open--;
            }
        }
    }
    for (int i = 0; i < RANKS; i++) {
        close(mock.ranks[i].socket);
        process_finish(mock.ranks[i].process);
    }
    return &mock;
}

static void assert_all_say(const struct mock *mock, const char *line, int times)
{
    for (int i = 0; i < RANKS; i++) {
        assert_says(mock->ranks[i].process, line, times);
        assert_int_equal(mock->ranks[i].finalizes, 1);
    }
}

LISTED_TEST(values_are_cut_to_the_launchers_limit)
{
    static const size_t limits[] = {16, 17, 256, 1 << 20};
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++)
        assert_all_say(
            mock_run(limits[i], "(vector,(0,1,3))", NULL, "ISOMEM_NODE_SIZE=1 exec \"$0\" count"),
            "one of 3\n", 1);
}

LISTED_TEST(neighbours_are_found_without_a_mapping)
{
    static const char *const mappings[] = {NULL, "", "(vector,(0,1"};
    for (size_t i = 0; i < sizeof mappings / sizeof *mappings; i++)
        assert_all_say(mock_run(1024, mappings[i], NULL, "exec \"$0\" counts_neighbours"),
                       "among 3\n", 1);
}

LISTED_TEST(all_programs_of_a_script_share_one_init_and_one_finalize)
{
    const char *script =
        "for s in count count_twice count_and_exec; do PMI_JOBID=1 \"$0\" $s; done";
    assert_all_say(mock_run(1024, "(vector,(0,1,3))", NULL, script), "one of 3\n", 5);
}

/* Sends a request as an MPI library would, and checks the answer. */
static void ask(const char *request, const char *expected)
{
    char line[256] = "";
    int socket = number_in("PMI_FD");
    CHECK(write(socket, request, strlen(request)) == (ssize_t)strlen(request));
    for (size_t used = 0; !strchr(line, '\n'); used++)
        CHECK(used < sizeof line - 1 && read(socket, line + used, 1) == 1);
    CHECK(strstr(line, expected));
}

static void *talk_like_mpi(void *unused)
{
    int rank = number_in("PMI_RANK"), next = (rank + 1) % RANKS;
    ask("cmd=init pmi_version=1 pmi_subversion=1\n", "response_to_init");
    for (int round = 0; round < 50; round++) {
        char request[128], value[32];
        snprintf(request, sizeof request, "cmd=put kvsname=job key=%d-%d value=v%d\n", rank, round,
                 rank + round);
        ask(request, "put_result");
        ask("cmd=barrier_in\n", "barrier_out");
        snprintf(request, sizeof request, "cmd=get kvsname=job key=%d-%d\n", next, round);
        snprintf(value, sizeof value, "value=v%d\n", next + round);
        ask(request, value);
    }
    ask("cmd=finalize\n", "finalize_ack");
    CHECK(!close(number_in("PMI_FD")));
    return unused;
}

SCENARIO(shares_the_connection)
{
    pthread_t mpi;
    shmem_init();
    CHECK(!pthread_create(&mpi, NULL, talk_like_mpi, NULL));
    count_pes();
    CHECK(!pthread_join(mpi, NULL));
    shmem_finalize();
    shmem_init();
    count_pes();
    shmem_finalize();
}

/* Short values make many requests of each address that is fetched. */
LISTED_TEST(another_thread_may_talk_to_the_launcher_meanwhile)
{
    for (int round = 0; round < 5; round++)
        assert_all_say(mock_run(16, "(vector,(0,1,3))", NULL,
                                "ISOMEM_NODE_SIZE=1 exec \"$0\" shares_the_connection"),
                       "one of 3\n", 2);
}

LISTED_TEST(a_launcher_that_misbehaves_is_named)
{
    static const char *const faults[][2] = {{"", "did not answer"},
                                            {"cmd=put_result rc=-1 msg=full\n", "msg=full"},
                                            {"hello\n", "answered 'cmd=put' with 'hello'"}};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        const char *script = text_of("ISOMEM_INIT_TIMEOUT=%d exec \"$0\" count", i ? 60 : 1);
        const struct mock *mock = mock_run(1024, NULL, faults[i][0], script);
        assert_reported(mock->ranks[0].process, "shmem_init", faults[i][1]);
    }
    assert_reported(mock_run(2, NULL, NULL, "exec \"$0\" count")->ranks[0].process, "no room");
}
