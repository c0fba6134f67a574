/* The process's one connection to a launcher with PMI-1. Each request is a line of words such as
 * "cmd=get key=a", and has one line as its answer. Any thread may call these. Those that return an
 * int give 0, or -errno with an error text. */
#pragma once

#include "base/platform.h"

#define PMI1_LINE_MAX 8192

/* The number in PMI_FD, or -1. */
int pmi1_named_socket(void);

/* True for one end of a pair of sockets that another process has made. */
bool pmi1_is_launchers_socket(int socket);

/* The launcher's socket, or -1 if it is not open. */
int pmi1_find_socket(void);

/* Takes the socket over. An MPI library in this process goes on using it, through a thread. */
int pmi1_connect(int socket, int64_t timeout);

/* The answer must be the command `expected`. Its "rc" is for the caller to look at. */
int pmi1_request(char answer[PMI1_LINE_MAX], const char *expected, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Other requests may be made while a barrier is under way. */
int pmi1_begin_barrier(void);
int pmi1_test_barrier(bool *done);

/* Gives the value of `name` in a line, and its length. NULL if there is none. */
const char *pmi1_field(const char *line, const char *name, size_t *length);

/* False if the line has an "rc" other than 0. */
bool pmi1_succeeded(const char *line);

enum pmi1_mpi { PMI1_MPI_UNUSED, PMI1_MPI_RUNNING, PMI1_MPI_FINALIZED };

/* What an MPI library in this process has done with the connection. */
enum pmi1_mpi pmi1_mpi_state(void);

/* Ends the connection for good, for all processes that hold it. */
void pmi1_finalize(void);

/* Leaves the connection open for the next program of the script that runs this one. Returns false
 * if there is no such script, or if that cannot be done. */
bool pmi1_pass_on(void);
