/* oshrun. */
#include "jobs.h"

#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

#define SHELL_JOB(npes, script) process_run(WORDS(OSHRUN, "-n", npes, "sh", "-c", script), NULL)

static size_t line_length(int line) { return line == 0 ? 100000 : (size_t)line * 7; }

SCENARIO(dribble)
{
    static char letters[1000];
    shmem_init();
    memset(letters, 'a' + shmem_my_pe(), sizeof letters);
    for (int line = 0; line < 20; line++) {
        int stream = STDOUT_FILENO + line % 2;
        for (size_t left = line_length(line), part; left; left -= part) {
            part = left > sizeof letters ? sizeof letters : (left + 1) / 2;
            CHECK(write(stream, letters, part) == (ssize_t)part);
            shmem_barrier_all();
        }
        CHECK(write(stream, "\n", 1) == 1);
    }
    shmem_finalize();
}

LISTED_TEST(lines_stay_whole_and_in_order)
{
    struct process *job = job_run(4, "dribble", NULL);
    assert_int_equal(job->status, 0);
    for (int stream = 0; stream < 2; stream++) {
        int lines[4] = {0};
        for (const char *at = stream ? job->err : job->out; *at;) {
            assert_in_range(*at, 'a', 'd');
            size_t length = strspn(at, (char[]){*at, '\0'});
            assert_int_equal(length, line_length(2 * lines[*at - 'a']++ + stream));
            assert_int_equal(at[length], '\n');
            at += length + 1;
        }
        assert_memory_equal(lines, ((int[]){10, 10, 10, 10}), sizeof lines);
    }
}

LISTED_TEST(unfinished_last_lines_are_kept_apart)
{
    assert_string_equal(SHELL_JOB("1", "printf end")->out, "end");
    assert_string_equal(SHELL_JOB("2", "printf end")->out, "end\nend");
}

LISTED_TEST(only_pe_0_reads_standard_input)
{
    const char *script = "echo text | \"$0\" -np 3 sh -c 'echo \"$ISOMEM_PE<$(cat)>\"'";
    assert_contains(process_run(WORDS("sh", "-c", script, OSHRUN), NULL)->out, "0<text>", "1<>",
                    "2<>");
}

LISTED_TEST(a_reader_that_leaves_ends_the_job)
{
    struct process *job =
        process_run(WORDS("sh", "-c", "\"$0\" -np 2 yes | head -n 1", OSHRUN), NULL);
    assert_string_equal(job->out, "y\n");
}

SCENARIO(prompt)
{
    char answer[8];
    printf("name? ");
    CHECK(isatty(STDOUT_FILENO) && fgets(answer, sizeof answer, stdin) && *answer == 'x');
}

LISTED_TEST(a_terminal_shows_a_prompt_before_its_line_ends)
{
    int terminal, status;
    const char *self = self_path();
    pid_t child = forkpty(&terminal, NULL, NULL, NULL);
    SKIP_IF(child < 0, "there are no pseudo-terminals");
    if (!child)
        _exit(execl(OSHRUN, OSHRUN, "-np", "1", self, "prompt", NULL));
    char seen[256] = "";
    while (!strstr(seen, "name? "))
        assert_true(read(terminal, strchr(seen, '\0'), sizeof seen - 1 - strlen(seen)) > 0);
    assert_int_equal(write(terminal, "x\n", 2), 2);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    close(terminal);
}

LISTED_TEST(closed_streams_do_no_harm)
{
    const char *script = "exec \"$0\" -np 2 \"$1\" ring <&- >&- 2>&-";
    assert_clean(process_run(WORDS("sh", "-c", script, OSHRUN, self_path()), NULL));
}

SCENARIO(talkative)
{
    shmem_init();
    (void)!write(STDOUT_FILENO, "this is lost, and harms nothing\n", 32);
    (void)!write(STDERR_FILENO, "this is lost, and harms nothing\n", 32);
    ring_check();
    shmem_finalize();
}

LISTED_TEST(a_pe_with_closed_streams_does_not_write_into_the_library)
{
    const char *script = "exec \"$0\" talkative >&- 2>&-";
    assert_clean(process_run(WORDS(OSHRUN, "-np", "2", "sh", "-c", script, self_path()), NULL));
}

SCENARIO(await_signal)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    shmem_init();
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    shmem_barrier_all();
    SAY("ready\n");
    CHECK(sigwaitinfo(&wanted, NULL) == SIGUSR1);
    shmem_finalize();
}

LISTED_TEST(signals_are_forwarded)
{
    static const int signals[] = {SIGUSR1, SIGTERM, SIGINT, SIGHUP};
    for (int i = 0; i < 4; i++) {
        signal(signals[i], SIG_DFL); /* a shell's background jobs ignore some */
        struct process *job = job_start(3, "await_signal", NULL);
        process_await_output(job, "ready");
        kill(job->pid, signals[i]);
        assert_int_equal(process_finish(job)->status, i ? 128 + signals[i] : 0);
    }
}

SCENARIO(names_its_signal)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    SAY("PE %d is ready\n", number_in("ISOMEM_PE"));
    SAY("got %d\n", sigwaitinfo(&all, NULL));
}

LISTED_TEST(every_signal_that_would_end_oshrun_is_passed_on)
{
    const int signals[] = {SIGHUP,  SIGINT,    SIGQUIT,   SIGILL,  SIGTRAP,  SIGABRT,
                           SIGBUS,  SIGFPE,    SIGUSR1,   SIGSEGV, SIGUSR2,  SIGPIPE,
                           SIGALRM, SIGTERM,   SIGXCPU,   SIGXFSZ, SIGPROF,  SIGIO,
                           SIGPWR,  SIGSTKFLT, SIGVTALRM, SIGSYS,  SIGRTMIN, SIGRTMAX};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        struct process *job = job_start(2, "names_its_signal", NULL);
        process_await_output(job, "PE 0 is ready");
        process_await_output(job, "PE 1 is ready");
        kill(job->pid, signals[i]);
        assert_clean(process_finish(job));
        assert_int_equal(count_text(job->out, text_of("got %d\n", signals[i])), 2);
    }
}

SCENARIO(sets_an_alarm_for_oshrun)
{
    alarm(1);
    execl(OSHRUN, OSHRUN, "-np", "2", "sleep", "100", NULL);
    abort();
}

LISTED_TEST(an_alarm_that_oshrun_inherits_is_passed_on)
{
    struct process *job = process_run(WORDS(self_path(), "sets_an_alarm_for_oshrun"), NULL);
    assert_reported(job, text_of("was killed by signal %d", SIGALRM));
}

SCENARIO(fail_after_finalize)
{
    shmem_init();
    int me = shmem_my_pe();
    static pid_t first;
    if (me == 2)
        shmem_int_p(&first, getpid(), 1);
    shmem_finalize();
    while (me == 1 && !kill(first, 0))
        usleep(1000);
    exit(me == 2 ? 5 : me);
}

LISTED_TEST(the_status_is_that_of_the_first_failure)
{
    struct process *job = job_run(3, "fail_after_finalize", NULL);
    assert_int_equal(job->status, 5);
    assert_string_equal(job->err, "");
    assert_clean(SHELL_JOB("3", "true"));
    job = SHELL_JOB("3", "[ $ISOMEM_PE = 1 ] && exit 9; exec sleep 100");
    assert_reported(job, "PE 1", "status 9");
    assert_int_equal(job->status, 9);
}

SCENARIO(count_shared_cpus)
{
    static cpu_set_t ours;
    shmem_init();
    cpu_set_t theirs;
    CHECK(!sched_getaffinity(0, sizeof ours, &ours));
    shmem_barrier_all();
    shmem_getmem(&theirs, &ours, sizeof ours, 1);
    CPU_AND(&theirs, &theirs, &ours);
    if (shmem_my_pe() == 0)
        printf("%d", CPU_COUNT(&theirs));
    shmem_finalize();
}

LISTED_TEST(pes_get_cores_of_their_own_if_there_are_enough)
{
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    const char *all = text_of("%d", CPU_COUNT(&cpus));
    const char *const *unbound =
        WORDS(OSHRUN, "-np", "2", "--no-bind", self_path(), "count_shared_cpus");
    assert_string_equal(process_run(unbound, NULL)->out, all);
    assert_string_equal(job_run(CPU_COUNT(&cpus) + 1, "count_shared_cpus", NULL)->out, all);

    SKIP_IF(!WITH_HWLOC, "oshrun was built without hwloc");
    const char *script = "lscpu -p=core | sort -u | grep -c '^[0-9]'";
    SKIP_IF(CPU_COUNT(&cpus) < sysconf(_SC_NPROCESSORS_ONLN) ||
                strtol(process_run(WORDS("sh", "-c", script), NULL)->out, NULL, 10) < 2,
            "two whole cores are needed");
    assert_string_equal(job_run(2, "count_shared_cpus", NULL)->out, "0");
}

LISTED_TEST(arguments_and_variables_arrive_as_given)
{
    struct process *job =
        process_run(WORDS(OSHRUN, "-x", "WORD=a b;", "-x", "HOME", "-np", "1", "sh", "-c",
                          "printf '<%s>' \"$WORD\" \"$@\"", "sh", "-np", "$x *", ""),
                    NULL);
    assert_string_equal(job->out, "<a b;><-np><$x *><>");
}

LISTED_TEST(a_second_program_is_refused)
{
    static const char *const seconds[][3] = {{"-np", "1", "true"},
                                             {"-host", "localhost", "true"},
                                             {"-wdir", "/", "true"},
                                             {"true"},
                                             {"/bin/sh"}};
    for (size_t i = 0; i < sizeof seconds / sizeof *seconds; i++) {
        struct process *job = process_run(
            WORDS(OSHRUN, "-np", "1", "echo", ":", seconds[i][0], seconds[i][1], seconds[i][2]),
            NULL);
        assert_contains(job->err, "second program", "put -- before it");
        assert_int_equal(job->status, 2);
    }
    assert_string_equal(
        process_run(WORDS(OSHRUN, "-np", "1", "echo", "1", ":", "2", ":"), NULL)->out, "1 : 2 :\n");
    assert_string_equal(process_run(WORDS(OSHRUN, "-np", "1", "--", "echo", ":", "-np"), NULL)->out,
                        ": -np\n");
}

LISTED_TEST(options_have_their_usual_spellings)
{
    static const char *const spellings[] = {
        "-n2 -x A=b --no-bind --seed 3 -trace=t", "--np=2 -x=A=b -no-bind -seed=3 --trace t --",
        "--n 2 --x A=b -np 2 -x A=b -seed 3 -trace t --no-bind --bind-to none",
        "-np=2 -x A=b -check --check --seed 3 --chip A2 --trace=t"};
    for (int i = 0; i < 4; i++) {
        const char *script =
            text_of("\"$0\" %s sh -c 'echo $ISOMEM_NPES $A $ISOMEM_CHECK_SEED $ISOMEM_TRACE'",
                    spellings[i]);
        assert_string_equal(process_run(WORDS("sh", "-c", script, OSHRUN), NULL)->out,
                            "2 b 3 t\n2 b 3 t\n");
    }
    assert_contains(process_run(WORDS(OSHRUN, "-h"), NULL)->out, "Usage");
    assert_contains(process_run(WORDS(OSHRUN, "--version"), NULL)->out, "isomem");
}

LISTED_TEST(mistakes_on_the_command_line)
{
    const struct {
        const char *const *command, *complaint;
        int status;
    } mistakes[] = {{WORDS(OSHRUN), "how many PEs", 2},
                    {WORDS(OSHRUN, "-np"), "-np needs a value", 2},
                    {WORDS(OSHRUN, "-np", "2"), "name the program", 2},
                    {WORDS(OSHRUN, "-np", "0", "true"), "'0'", 2},
                    {WORDS(OSHRUN, "-np", "2x", "true"), "'2x'", 2},
                    {WORDS(OSHRUN, "-np", "1025", "true"), "1 to 1024", 2},
                    {WORDS(OSHRUN, "--fast", "-np", "2", "true"), "unknown option --fast", 2},
                    {WORDS(OSHRUN, "-np", "2", "-hots", "a", "true"), "unknown option -hots", 2},
                    {WORDS(OSHRUN, "-np", "2", "-h", "a", "true"), "unknown option -h", 2},
                    {WORDS(OSHRUN, "-v", "-np", "2", "true"), "unknown option -v", 2},
                    {WORDS(OSHRUN, "-np", "2", "-xml", "true"), "unknown option -xml", 2},
                    {WORDS(OSHRUN, "-nolocal", "true"), "unknown option -nolocal", 2},
                    {WORDS(OSHRUN, "-np", "2", "--ch", "true"), "unknown option --ch", 2},
                    {WORDS(OSHRUN, "-np", "2", "--che", "true"), "unknown option --che", 2},
                    {WORDS(OSHRUN, "-np", "2", "-n", "4", "true"), "as '2' and as '4'", 2},
                    {WORDS(OSHRUN, "--trace", "a", "--trace=b", "true"), "given twice", 2},
                    {WORDS(OSHRUN, "-x", "A=1", "-x", "A=2", "true"), "A is given twice", 2},
                    {WORDS(OSHRUN, "-x", "ISOMEM_CHECK=off", "--check", "true"), "given twice", 2},
                    {WORDS(OSHRUN, "-x", "ISOMEM_PE=1", "true"), "cannot give ISOMEM_PE", 2},
                    {WORDS(OSHRUN, "-np", "2", "--=", "true"), "unknown option --=", 2},
                    {WORDS(OSHRUN, "-np", "2", "--check=no", "true"), "takes no value", 2},
                    {WORDS(OSHRUN, "--mca", "btl"), "--mca needs a name and a value", 2},
                    {WORDS(OSHRUN, "-x", "-np", "2", "true"), "-x needs NAME=VALUE", 2},
                    {WORDS(OSHRUN, "-np", "4", "./absent"), "cannot run ./absent", 127},
                    {WORDS(OSHRUN, "-np", "4", "/"), "cannot run /", 126}};
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
        struct process *job = process_run(mistakes[i].command, NULL);
        assert_contains(job->err, mistakes[i].complaint);
        assert_int_equal(count_text(job->err, "\n"), 1);
        assert_int_equal(job->status, mistakes[i].status);
    }
}
