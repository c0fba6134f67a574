#include "harness.h"

#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define SCENARIOS_MAX 512
#define PROCESSES_MAX 64
#define PATIENCE_MS 60000

static struct {
    const char *name;
    void (*run)(void);
} scenarios[SCENARIOS_MAX];
static int scenario_count;

int tests_skipped;

int tests_status(int failed) { return failed ? EXIT_FAILURE : tests_skipped ? STATUS_SKIPPED : 0; }

void scenario_register(const char *name, void (*run)(void))
{
    CHECK(scenario_count < SCENARIOS_MAX);
    scenarios[scenario_count].name = name;
    scenarios[scenario_count++].run = run;
}

void scenario_dispatch(int argc, char **argv)
{
    if (argc < 2)
        return;
    int i = 0;
    while (i < scenario_count && strcmp(scenarios[i].name, argv[1]) != 0)
        i++;
    CHECK(i < scenario_count);
    scenarios[i].run();
    exit(EXIT_SUCCESS);
}

const char *self_path(void)
{
    static char path[PATH_MAX];
    return realpath("/proc/self/exe", path);
}

static void become(const struct process *process, const char *const *command,
                   const char *const *environment)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(process->files[0], STDOUT_FILENO);
    dup2(process->files[1], STDERR_FILENO);
    while (environment && *environment)
        putenv((char *)*environment++);
    execvp(command[0], (char *const *)command);
    perror(command[0]);
    _exit(127);
}

struct process *process_start(const char *const *command, const char *const *environment)
{
    static struct process *records[PROCESSES_MAX];
    static int started;
    struct process **record = &records[started++ % PROCESSES_MAX];
    free(*record);
    struct process *process = *record = calloc(1, sizeof *process);
    CHECK(process);
    for (int i = 0; i < 2; i++) {
        process->files[i] = memfd_create("output", MFD_CLOEXEC);
        fcntl(process->files[i], F_SETFL, O_APPEND);
    }
    process->pid = fork();
    CHECK(process->pid >= 0);
    if (!process->pid)
        become(process, command, environment);
    return process;
}

static void process_read(struct process *process)
{
    CHECK(pread(process->files[0], process->out, OUTPUT_MAX - 1, 0) >= 0);
    CHECK(pread(process->files[1], process->err, OUTPUT_MAX - 1, 0) >= 0);
}

struct process *process_finish(struct process *process)
{
    int status = 0, waited = 0;
    for (; !waitpid(process->pid, &status, WNOHANG); usleep(1000))
        if (++waited == PATIENCE_MS)
            kill(process->pid, SIGKILL);
    process->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    process_read(process);
    close(process->files[0]);
    close(process->files[1]);
    if (waited >= PATIENCE_MS)
        fail_msg("the process hung; it printed:\n%s%s", process->out, process->err);
    return process;
}

void process_await_output(struct process *process, const char *text)
{
    for (int waited = 0; waited < PATIENCE_MS && !strstr(process->out, text); waited++) {
        usleep(1000);
        process_read(process);
    }
    assert_contains(process->out, text);
}

struct process *process_run(const char *const *command, const char *const *environment)
{
    return process_finish(process_start(command, environment));
}

struct process *job_start(int npes, const char *scenario, const char *const *environment)
{
    static const char oshrun[] = BIN_DIR "/oshrun";
    char count[16];
    snprintf(count, sizeof count, "%d", npes);
    return process_start(WORDS(oshrun, "-np", count, self_path(), scenario), environment);
}

struct process *job_run(int npes, const char *scenario, const char *const *environment)
{
    return process_finish(job_start(npes, scenario, environment));
}

const char *free_address(void)
{
    static char text[32];
    /* The socket stays bound and never listens. The kernel then gives its port to nobody else,
     * and only a listener that names the port and sets SO_REUSEADDR can share it. */
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in where = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    CHECK(!setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    CHECK(!bind(holder, (struct sockaddr *)&where, sizeof where));
    CHECK(!getsockname(holder, (struct sockaddr *)&where, &(socklen_t){sizeof where}));
    snprintf(text, sizeof text, "tcp://127.0.0.1:%d", ntohs(where.sin_port));
    return text;
}

struct process *hand_start(int pe, int npes, const char *address, const char *scenario,
                           const char *const *environment)
{
    char who[3][400];
    snprintf(who[0], sizeof who[0], "ISOMEM_PE=%d", pe);
    snprintf(who[1], sizeof who[1], "ISOMEM_NPES=%d", npes);
    snprintf(who[2], sizeof who[2], "ISOMEM_ADDRESS=%s", address);
    return process_start(WORDS("env", who[0], who[1], who[2], self_path(), scenario), environment);
}

int count_text(const char *text, const char *wanted)
{
    int count = 0;
    for (; (text = strstr(text, wanted)); text += strlen(wanted))
        count++;
    return count;
}

void assert_clean(const struct process *process)
{
    if (process->status || *process->err)
        fail_msg("status %d, and on standard error:\n%s", process->status, process->err);
}

void assert_words(const char *text, const char *const *words)
{
    for (; *words; words++)
        if (!strstr(text, *words))
            fail_msg("'%s' is missing from:\n%s", *words, text);
}

void assert_reported_words(const struct process *process, const char *const *words)
{
    if (!process->status || count_text(process->err, "isomem: ") != 1)
        fail_msg("expected a failure with one message, but the status is %d and it printed:\n%s",
                 process->status, process->err);
    assert_words(process->err, words);
}
