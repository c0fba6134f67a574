/* pmi1-keeper SOCKET SCRIPT: holds a launcher's PMI-1 socket until the process SCRIPT has ended,
 * and then finalizes the connection. src/boot/pmi1_keeper.h says why. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define LOOK_MS 100
#define ANSWER_MS 5000
/* The pipes whose end a launcher or a script waits for have lower numbers than this. */
#define DESCRIPTORS_MOST 1024

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    int socket = (int)strtol(argv[1], NULL, 10);
    pid_t script = (pid_t)strtol(argv[2], NULL, 10);
    for (int descriptor = 0; descriptor < DESCRIPTORS_MOST; descriptor++)
        if (descriptor != socket)
            close(descriptor);
    /* The thread that started us may have had all signals blocked. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    /* Each program of a script starts a keeper, and the first one is enough. */
    struct flock turn = {.l_type = F_WRLCK, .l_start = script, .l_len = 1};
    if (fcntl(socket, F_SETLK, &turn) && (errno == EAGAIN || errno == EACCES))
        return 0;
    /* A process that has ended has no executable, even before its parent has waited for it. Intel's
     * launcher does that only once this socket is closed. */
    char link[32];
    snprintf(link, sizeof link, "/proc/%d/exe", script);
    while (readlink(link, (char[1]){0}, 1) >= 0 || errno != ENOENT)
        if (poll(&(struct pollfd){socket, POLLRDHUP, 0}, 1, LOOK_MS) > 0)
            return 0;

    static const char finalize[] = "cmd=finalize\n";
    char unread[256];
    recv(socket, unread, sizeof unread, MSG_DONTWAIT);
    if (send(socket, finalize, sizeof finalize - 1, MSG_NOSIGNAL) < 0)
        return 1;
    poll(&(struct pollfd){socket, POLLIN, 0}, 1, ANSWER_MS);
    /* A keeper that starts late gets the lock when we end, and must not finalize again. */
    shutdown(socket, SHUT_WR);
    return recv(socket, unread, sizeof unread, MSG_DONTWAIT) <= 0;
}
