/* The routines that read the kernel's files, write, and tell one machine from another. */
#include "base/system.h"
#include "hide.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* A status file grows with a user's groups and the machine's CPUs. */
LISTED_TEST(a_field_is_found_wherever_it_lies)
{
    for (int before = 4070; before < 4100; before++) {
        int file = memfd_create("status", 0);
        dprintf(file, "Groups:%*s\nNoThreads: 1\nThread\nThreads:\t42\nLong:%200d\n", before - 28,
                "", 0);
        const char *path = text_of("/proc/self/fd/%d", file);
        char value[FIELD_MAX];
        assert_int_equal(system_read_number(path, "Threads:"), 42);
        assert_int_equal(system_read_number(path, "Missing:"), -1);
        assert_true(system_read_field(path, "Long:", value));
        assert_int_equal(strlen(value), FIELD_MAX - 1);
        close(file);
    }
    assert_int_equal(system_read_number("/no/such/file", "Threads:"), -1);
}

static void ignore(int signal) { (void)signal; }

/* The reader interrupts the writer before each of its reads. */
static void write_through_pipe(int flags)
{
    static unsigned char bytes[MIB];
    int ends[2];
    CHECK(!pipe(ends) && !fcntl(ends[1], F_SETFL, flags));
    CHECK(!sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL));
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (unsigned char)draw(256);
    pid_t writer = fork();
    if (!writer)
        _exit(!system_write(ends[1], bytes, sizeof bytes));
    close(ends[1]);
    unsigned char piece[3000];
    size_t done = 0;
    for (ssize_t got; !kill(writer, SIGUSR1) && (got = read(ends[0], piece, sizeof piece)) > 0;
         done += (size_t)got)
        assert_memory_equal(piece, bytes + done, (size_t)got);
    int status;
    assert_int_equal(waitpid(writer, &status, 0), writer);
    assert_int_equal(status, 0);
    assert_int_equal(done, sizeof bytes);
    close(ends[0]);
}

LISTED_TEST(a_write_survives_signals_and_a_full_pipe)
{
    write_through_pipe(0);
    write_through_pipe(O_NONBLOCK);
}

SCENARIO(machine_id)
{
    const char *name = getenv("NAME");
    CHECK(name && hide_system_files() && !sethostname(name, strlen(name)));
    dprintf(STDOUT_FILENO, "%" PRIx64, system_machine_id());
    _exit(0);
}

static const char *id_of_machine(const char *name)
{
    struct process *process = process_run(WORDS(self_path(), "machine_id"), WORDS(name));
    assert_clean(process);
    return process->out;
}

LISTED_TEST(machines_without_proc_are_told_apart)
{
    SKIP_UNLESS_FILES_CAN_BE_HIDDEN();
    assert_string_equal(id_of_machine("NAME=alpha"), id_of_machine("NAME=alpha"));
    assert_string_not_equal(id_of_machine("NAME=alpha"), id_of_machine("NAME=beta"));
}
