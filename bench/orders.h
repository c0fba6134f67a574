/* A benchmark's side of bench/turns. Each PE connects to the socket that TURNS_SOCKET names, and
 * says "PE NPES". It answers each order "COUNT ROW" with the nanoseconds of one round, of which
 * PE 0's counts. The PE sleeps between orders, and goes on when the socket closes. */
#pragma once

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Runs `count` rounds of a row on all PEs. Returns the time of one, or NAN for an unknown row. */
typedef double order_handler(const char *row, long count);

static inline int orders_connect(void)
{
    const char *path = getenv("TURNS_SOCKET");
    if (!path) {
        fprintf(stderr, "this program takes its orders from bench/turns; see its --help\n");
        exit(2);
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int connection = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    if (connection < 0 || connect(connection, (struct sockaddr *)&address, sizeof address)) {
        perror(path);
        exit(1);
    }
    return connection;
}

static inline void orders_serve(int pe, int npes, order_handler *handle)
{
    int connection = orders_connect();
    char order[128], *row;
    dprintf(connection, "%d %d", pe, npes);
    for (ssize_t length; (length = read(connection, order, sizeof order - 1)) > 0;) {
        order[length] = '\0';
        long count = strtol(order, &row, 10);
        dprintf(connection, "%.9g", handle(row + 1, count));
    }
    close(connection);
}
