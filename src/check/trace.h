/* Writes operations and waits as JSON trace events, which Perfetto opens. The PEs of a machine
 * append to one file, each from a buffer of fixed size. */
#pragma once

#include "check/checker.h"

struct trace_event {
    const char *name, *category;
    int64_t start; /* it ends now */
    int pe;        /* the other end, or negative */
    size_t bytes;
    bool inbound; /* the bytes came from that PE */
};

size_t trace_control_bytes(int npes, int count);

/* As checker_open() and checker_start(). */
int trace_open(struct checker *checker);
int trace_start(struct checker *checker);

void trace_add(struct checker *checker, const struct trace_event *event);
void trace_flush(struct checker *checker);

/* The last PE to end completes the file, and prints the bytes between each pair of PEs. */
void trace_end(struct checker *checker);
void trace_close(struct checker *checker);
