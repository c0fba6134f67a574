/* Runs a scenario with a profile or a trace, and reads what that has made. */
#pragma once

#include "files.h"
#include "listed.h"

#include <shmemx.h>
#include <stdio.h>
#include <unistd.h>

/* With `node_size` PEs on each pretend machine, or 0 for one machine. */
static inline struct process *run_with(const char *const *options, int npes, int node_size,
                                       const char *scenario)
{
    static const char oshrun[] = BIN_DIR "/oshrun";
    const char *command[16] = {oshrun, "-np", text_of("%d", npes), "-x",
                               text_of("ISOMEM_NODE_SIZE=%d", node_size)};
    size_t count = 5;
    while (*options)
        command[count++] = *options++;
    command[count++] = self_path();
    command[count] = scenario;
    return process_run(command, NULL);
}

static inline const char *profile_of(int npes, int node_size, const char *scenario)
{
    struct process *job = run_with(WORDS("--profile"), npes, node_size, scenario);
    if (job->status)
        fail_msg("status %d:\n%s", job->status, job->err);
    assert_int_equal(count_text(job->err, "isomem: "), 1);
    return job->err;
}

/* The first line that holds `wanted`, with each run of spaces as one. */
static inline const char *line_with(const char *text, const char *wanted)
{
    static char lines[4][1024];
    static size_t used;
    char *line = lines[used++ % 4];
    for (const char *at = text; *at; at += *at == '\n') {
        size_t length = 0;
        for (; *at && *at != '\n'; at++)
            if ((*at != ' ' || at[1] != ' ') && length + 2 < sizeof *lines)
                line[length++] = *at;
        memcpy(line + length, "\n", 2);
        if (strstr(line, wanted))
            return line;
    }
    fail_msg("no line has '%s' in:\n%s", wanted, text);
    return "";
}
