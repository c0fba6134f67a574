/* A launcher allows one "init" and one "finalize" on the connection, and one request at a time. An
 * MPI library believes that it has the connection to itself. So we move the socket aside, and leave
 * in its place one that leads to a relay thread. That answers those two requests itself, and passes
 * the others on between ours. */
#include "boot/pmi1_connection.h"

#include "base/cancel.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/settings.h"
#include "base/system.h"
#include "boot/pmi1_keeper.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* A process that is exiting waits no longer for its launcher. */
#define LEAVE_TIME (5 * SECOND)
/* Another thread may read the end of a barrier, so the relay looks for that at this pace. */
#define BARRIER_LOOK_MS 10
#define MOVED_SOCKET "ISOMEM_PMI_FD"

static struct {
    int socket;
    int relay; /* our end of what MPI takes for the launcher */
    _Atomic int64_t timeout;
    _Atomic enum pmi1_mpi mpi;
    pthread_mutex_t lock; /* from a request to its answer, and for the rest */
    bool broken;          /* an answer is overdue, and would be taken for the next one's */
    bool in_barrier;
    char barrier_answer[PMI1_LINE_MAX]; /* empty until it has come */
    char input[PMI1_LINE_MAX];
    size_t used;
} connection = {.lock = PTHREAD_MUTEX_INITIALIZER};

const char *pmi1_field(const char *line, const char *name, size_t *length)
{
    size_t name_length = strlen(name);
    for (const char *word = line; *word; word += *word != '\0') {
        size_t word_length = strcspn(word, " \t\n");
        if (!strncmp(word, name, name_length) && word[name_length] == '=') {
            *length = word_length - name_length - 1;
            return word + name_length + 1;
        }
        word += word_length;
    }
    return NULL;
}

static bool field_is(const char *line, const char *name, const char *wanted)
{
    size_t length;
    const char *value = pmi1_field(line, name, &length);
    return value && length == strlen(wanted) && !strncmp(value, wanted, length);
}

bool pmi1_succeeded(const char *line)
{
    return !pmi1_field(line, "rc", &(size_t){0}) || field_is(line, "rc", "0");
}

/* ---- Lines. The lock is held. ---- */

static int connection_lost(int code)
{
    connection.broken = true;
    if (code == ETIME)
        return error_set(ETIME,
                         "the launcher did not answer by PMI-1 within %g s. If another library "
                         "has used its connection, start with PMIx or a unique id; otherwise raise "
                         "ISOMEM_INIT_TIMEOUT",
                         (double)connection.timeout / SECOND);
    return error_set(code,
                     "the launcher's PMI-1 connection has ended (%s), as it does after an earlier "
                     "program that used MPI or that no shell ran; give each program its own "
                     "mpiexec or srun",
                     strerror(code));
}

/* Returns 0 or errno. */
static int send_all(int socket, const char *text, size_t bytes)
{
    while (bytes) {
        ssize_t sent = send(socket, text, bytes, MSG_NOSIGNAL);
        if (sent < 0 && errno == EAGAIN)
            poll(&(struct pollfd){socket, POLLOUT, 0}, 1, -1);
        else if (sent < 0 && errno != EINTR)
            return errno;
        text += sent > 0 ? sent : 0;
        bytes -= sent > 0 ? (size_t)sent : 0;
    }
    return 0;
}

static int line_send(const char *line)
{
    if (connection.broken)
        return error_set(ECOMM, "the launcher's PMI-1 connection has failed before; start the "
                                "job again");
    int status = system_descriptor_check(connection.socket, "connection to the launcher");
    int code = status ? 0 : send_all(connection.socket, line, strlen(line));
    return code ? connection_lost(code) : status;
}

/* Reads what has come, and leaves `answer` empty if that is no whole line. The end of a barrier is
 * set aside. */
static int line_take(char answer[PMI1_LINE_MAX])
{
    for (*answer = '\0'; !*answer;) {
        char *end = memchr(connection.input, '\n', connection.used);
        if (!end) {
            size_t room = PMI1_LINE_MAX - 1 - connection.used;
            if (!room)
                return connection_lost(EMSGSIZE);
            ssize_t got =
                recv(connection.socket, connection.input + connection.used, room, MSG_DONTWAIT);
            if (got < 0 && (errno == EAGAIN || errno == EINTR))
                return 0;
            if (got <= 0)
                return connection_lost(got ? errno : EPIPE);
            connection.used += (size_t)got;
            continue;
        }
        size_t bytes = (size_t)(end + 1 - connection.input);
        *(char *)mempcpy(answer, connection.input, bytes) = '\0';
        memmove(connection.input, end + 1, connection.used -= bytes);
        if (connection.in_barrier && field_is(answer, "cmd", "barrier_out")) {
            memcpy(connection.barrier_answer, answer, bytes + 1);
            *answer = '\0';
            /* The launcher may hang up next, and that must not hide this answer. */
            if (!connection.used)
                return 0;
        }
    }
    return 0;
}

static int line_await(char answer[PMI1_LINE_MAX])
{
    int status;
    for (int64_t deadline = clock_deadline(connection.timeout);
         !(status = line_take(answer)) && !*answer;)
        if (!poll(&(struct pollfd){connection.socket, POLLIN, 0}, 1, clock_poll_timeout(deadline)))
            return connection_lost(ETIME);
    return status;
}

/* ---- Requests ---- */

static int connection_lock(void)
{
    for (int64_t deadline = clock_deadline(connection.timeout);
         pthread_mutex_trylock(&connection.lock); clock_sleep(50 * MICROSECOND))
        if (clock_now() > deadline)
            return error_set(ETIME, "MPI has waited too long for an answer of the launcher; raise "
                                    "ISOMEM_INIT_TIMEOUT");
    return 0;
}

static int connection_unlock(int status)
{
    pthread_mutex_unlock(&connection.lock);
    return status;
}

int pmi1_request(char answer[PMI1_LINE_MAX], const char *expected, const char *format, ...)
{
    DEFER_CANCELLATION;
    char line[PMI1_LINE_MAX];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    int status = connection_lock();
    if (status)
        return status;
    if (!(status = line_send(line)) && !(status = line_await(answer)) &&
        !field_is(answer, "cmd", expected)) {
        connection.broken = true;
        status = error_set(EPROTO,
                           "the launcher answered '%.*s' with '%.*s', which is not PMI-1; start "
                           "with PMIx or oshrun",
                           (int)strcspn(line, " \n"), line,
                           (int)size_min(strcspn(answer, "\n"), 80), answer);
    }
    return connection_unlock(status);
}

static int barrier_begin(const char *line)
{
    DEFER_CANCELLATION;
    int status = connection_lock();
    if (status)
        return status;
    if (connection.in_barrier)
        return connection_unlock(error_set(
            EBUSY, "an earlier start, of isomem or of MPI, is still waiting for other PEs; let "
                   "one end before the next begins"));
    connection.in_barrier = !(status = line_send(line));
    /* Slurm takes all that it reads at once for one request, so the next must not catch up. */
    int64_t deadline = clock_deadline(connection.timeout);
    for (int unread; !status && !ioctl(connection.socket, SIOCOUTQ, &unread) && unread &&
                     clock_now() < deadline;)
        clock_sleep(50 * MICROSECOND);
    return connection_unlock(status);
}

/* Leaves `answer` empty while the barrier lasts. */
static int barrier_test(char answer[PMI1_LINE_MAX])
{
    DEFER_CANCELLATION;
    int status = connection_lock();
    if (status)
        return status;
    if (!*connection.barrier_answer && !(status = line_take(answer)) && *answer)
        status = connection_lost(EPROTO);
    snprintf(answer, PMI1_LINE_MAX, "%s", connection.barrier_answer);
    connection.in_barrier = !*answer;
    *connection.barrier_answer = '\0';
    return connection_unlock(status);
}

int pmi1_begin_barrier(void) { return barrier_begin("cmd=barrier_in\n"); }

int pmi1_test_barrier(bool *done)
{
    char answer[PMI1_LINE_MAX];
    int status = barrier_test(answer);
    *done = !status && *answer;
    if (*done && !pmi1_succeeded(answer))
        return error_set(ECOMM, "the launcher's barrier has failed; see whether a PE has exited");
    return status;
}

/* ---- The relay for MPI ---- */

/* Reads until the text ends a line. Returns false once MPI has closed its end. */
static bool relay_read(char line[PMI1_LINE_MAX])
{
    size_t used = 0;
    while (used < PMI1_LINE_MAX - 1 && (!used || line[used - 1] != '\n')) {
        poll(&(struct pollfd){connection.relay, POLLIN, 0}, 1, -1);
        ssize_t got =
            system_descriptor_is_ours(connection.relay)
                ? recv(connection.relay, line + used, PMI1_LINE_MAX - 1 - used, MSG_DONTWAIT)
                : 0;
        if (!got || (got < 0 && errno != EAGAIN && errno != EINTR))
            return false;
        used += got > 0 ? (size_t)got : 0;
    }
    line[used] = '\0';
    return true;
}

static int relay_barrier(const char *line, char answer[PMI1_LINE_MAX])
{
    int status = barrier_begin(line);
    while (!status && !(status = barrier_test(answer)) && !*answer)
        poll(&(struct pollfd){connection.socket, POLLIN, 0}, 1, BARRIER_LOOK_MS);
    return status;
}

/* A request to spawn has many lines, so all that MPI says before the answer is passed on. */
static int relay_request(char line[PMI1_LINE_MAX], char answer[PMI1_LINE_MAX])
{
    pthread_mutex_lock(&connection.lock);
    int status = line_send(line);
    while (!status && !(status = line_take(answer)) && !*answer) {
        struct pollfd ends[] = {{connection.relay, POLLIN, 0}, {connection.socket, POLLIN, 0}};
        if (poll(ends, COUNT_OF(ends), -1) > 0 && ends[0].revents)
            status = relay_read(line) ? line_send(line) : connection_lost(ECONNABORTED);
    }
    return connection_unlock(status);
}

static int relay_answer(char line[PMI1_LINE_MAX], char answer[PMI1_LINE_MAX])
{
    connection.mpi = field_is(line, "cmd", "finalize") ? PMI1_MPI_FINALIZED : PMI1_MPI_RUNNING;
    if (field_is(line, "cmd", "barrier_in"))
        return relay_barrier(line, answer);
    if (connection.mpi == PMI1_MPI_FINALIZED)
        snprintf(answer, PMI1_LINE_MAX, "cmd=finalize_ack rc=0\n");
    else if (!field_is(line, "cmd", "init"))
        return relay_request(line, answer);
    else if (field_is(line, "pmi_version", "1"))
        snprintf(answer, PMI1_LINE_MAX,
                 "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n");
    else
        error_fatal("MPI_Init", "MPI asks for PMI-2 on the connection where isomem speaks PMI-1; "
                                "start both with PMIx, or start isomem with a unique id");
    return 0;
}

static void *relay_run(void *unused)
{
    static char line[PMI1_LINE_MAX], answer[PMI1_LINE_MAX];
    while (relay_read(line) && !relay_answer(line, answer) &&
           !send_all(connection.relay, answer, strlen(answer))) {}
    system_descriptor_close(connection.relay);
    return unused;
}

/* MPI's end replaces the descriptor `named`, or if that is negative gets a number of its own. */
static int relay_start(int named)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
        return error_set_errno("cannot open a local socket");
    int status = 0;
    if ((connection.relay = system_descriptor_own(pair[0])) < 0 ||
        (named >= 0 && dup3(pair[1], named, O_CLOEXEC) < 0))
        status = error_set_errno("cannot open a local socket");
    if (named < 0)
        settings_export("PMI_FD", "%d", pair[1]);
    else
        close(pair[1]);
    pthread_t thread;
    if (!status && !(status = system_thread_start(&thread, "isomem-pmi", relay_run, NULL)))
        pthread_detach(thread);
    return status;
}

/* ---- Opening and closing ---- */

int pmi1_named_socket(void) { return settings_variable_int("PMI_FD", 0, -1); }

bool pmi1_is_launchers_socket(int socket)
{
    struct sockaddr_un peer = {0};
    socklen_t size = sizeof peer;
    struct ucred maker;
    return !getpeername(socket, (struct sockaddr *)&peer, &size) && peer.sun_family == AF_UNIX &&
           size <= sizeof peer.sun_family &&
           !getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &maker, &(socklen_t){sizeof maker}) &&
           maker.pid != getpid();
}

int pmi1_find_socket(void)
{
    int named = pmi1_named_socket(), moved = settings_variable_int(MOVED_SOCKET, 0, -1);
    if (pmi1_is_launchers_socket(named))
        return named;
    /* After an exec, the relay is gone, and the socket is where the earlier program moved it. */
    bool was_moved = named >= 0 && pmi1_is_launchers_socket(moved);
    return was_moved && system_descriptor_has_our_mark(moved) ? moved : -1;
}

static int note_mpi_library(struct dl_phdr_info *object, size_t size, void *path)
{
    (void)size;
    if (strncmp(basename(object->dlpi_name), "libmpi", strlen("libmpi")) != 0)
        return 0;
    *(const char **)path = object->dlpi_name;
    return 1;
}

/* Python loads MPI so that its names are not global. */
static bool mpi_has_started(void)
{
    const char *path = NULL;
    dl_iterate_phdr(note_mpi_library, &path);
    void *library = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    int (*initialized)(int *) = dlsym(library ?: RTLD_DEFAULT, "PMPI_Initialized");
    int started = 0;
    if (initialized)
        initialized(&started);
    if (library)
        dlclose(library);
    return started;
}

int pmi1_connect(int socket, int64_t timeout)
{
    char answer[PMI1_LINE_MAX];
    connection.timeout = timeout;
    connection.mpi = mpi_has_started() ? PMI1_MPI_RUNNING : PMI1_MPI_UNUSED;
    /* The mark is on the open file, so it tells of an earlier program of ours too. That may have
     * left an answer unread, as pmi1_pass_on() explains. */
    bool is_marked = system_descriptor_has_our_mark(socket);
    if (is_marked)
        recv(socket, answer, sizeof answer, MSG_DONTWAIT);
    bool is_named = socket == pmi1_named_socket();
    if ((connection.socket = system_descriptor_own(is_named ? dup(socket) : socket)) < 0 ||
        fcntl(connection.socket, F_SETFD, 0))
        return error_set_errno("cannot keep the launcher's socket");
    settings_export(MOVED_SOCKET, "%d", connection.socket);
    int status = relay_start(is_named ? socket : -1);
    if (status || is_marked || connection.mpi != PMI1_MPI_UNUSED)
        return status;
    status = pmi1_request(answer, "response_to_init", "cmd=init pmi_version=1 pmi_subversion=1\n");
    if (!status && !pmi1_succeeded(answer))
        return error_set(EPROTO, "the launcher refuses PMI-1; start with PMIx or oshrun");
    return status;
}

enum pmi1_mpi pmi1_mpi_state(void) { return connection.mpi; }

void pmi1_finalize(void)
{
    char answer[PMI1_LINE_MAX];
    connection.timeout = LEAVE_TIME;
    pmi1_request(answer, "finalize_ack", "cmd=finalize\n");
}

bool pmi1_pass_on(void)
{
    connection.timeout = LEAVE_TIME;
    if (connection_lock())
        return false;
    bool kept = !connection.broken && system_descriptor_is_ours(connection.socket) &&
                pmi1_keeper_start(connection.socket);
    /* Slurm, which sets this variable, never answers a second "init". If an MPI program comes next,
     * the wrong answer that we leave makes it abort instead of waiting for ever. Slurm overlooks
     * that if it reads both requests at once, so a read that blocks gets a time limit too. */
    if (kept && getenv("PMI_JOBID") && !line_send("cmd=get_maxes\n")) {
        poll(&(struct pollfd){connection.socket, POLLIN, 0}, 1, LEAVE_TIME / MILLISECOND);
        setsockopt(connection.socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 2},
                   sizeof(struct timeval));
    }
    connection_unlock(0);
    return kept;
}
