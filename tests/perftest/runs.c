/* The performance test as its users run it, each time in an empty folder. */
#include "files.h"
#include "harness.h"

#include <ftw.h>
#include <glob.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define HEADER                                                                                     \
    "DataSize/B,Npus,Blocks,UBsize/KB,Bandwidth/GB/s,CoreMaxTime/us,SingleCoreTime/us,"            \
    "Bandwidth/GiB/s(1024)\n"
#define VERIFIED "[Verification] SUCCESS"

static char folder[64];

static int enter_folder(__attribute__((unused)) void **state)
{
    snprintf(folder, sizeof folder, "/tmp/isomem-perftest-XXXXXX");
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, __attribute__((unused)) const struct stat *status,
                        __attribute__((unused)) int kind, __attribute__((unused)) struct FTW *walk)
{
    return remove(path);
}

static int leave_folder(__attribute__((unused)) void **state)
{
    return chdir("/") || nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* `line` is an engine, or "faulty", and then options, with single spaces between. */
static struct process *start_at(const char *address, const char *line,
                                const char *const *environment)
{
    char words[256], program[4096], *rest = words;
    snprintf(words, sizeof words, "%s", line);
    const char *name = strsep(&rest, " ");
    snprintf(program, sizeof program, BIN_DIR "/%s_perftest", name);
    const char *command[32] = {strcmp(name, "faulty") ? program : FAULTY, "-ipport", address,
                               "--loop-count", "20"};
    for (int i = 5; rest; i++)
        command[i] = strsep(&rest, " ");
    return process_start(command, environment);
}

static struct process *run(const char *line)
{
    return process_finish(start_at(free_address(), line, NULL));
}

static size_t count_files(void)
{
    glob_t found;
    size_t count = glob("output/*", 0, NULL, &found) ? 0 : found.gl_pathc;
    globfree(&found);
    return count;
}

static void assert_verified(const struct process *process, int points)
{
    assert_clean(process);
    assert_int_equal(count_text(process->out, VERIFIED), points);
}

TEST(the_defaults_sweep_puts_of_floats)
{
    struct process *process = run("udma");
    assert_verified(process, 15);
    assert_contains(process->out, "[SUCCESS] udma_perftest done in pe 0\n",
                    "[SUCCESS] udma_perftest done in pe 1\n");
    assert_int_equal(count_files(), 1);
    assert_contains(contents("output/udma_bw_put_float_0.csv"), HEADER "8,2,1,16,",
                    "\n131072,2,1,16,");
}

TEST(a_run_prints_its_settings_each_point_and_a_table)
{
    assert_contains(run("udma -e 10 --loop-count 100")->out,
                    "[INFO] udma_perftest start, pe=0, t=put, d=float, exp=10-10, loop=100, "
                    "ub=16KB, metric=bw, batch=100\n",
                    "pe: 0 size(per QP): 1024B, total: 1024B frame_id: 0\n"
                    "[Verification] put: checking...\n" VERIFIED "\n",
                    "mean us\n    1 KiB       1 ");
    assert_contains(run("sdma -t get -d all -b 3 --exponent-range 4 5 --batch 7")->out,
                    "[INFO] sdma_perftest start, pe=1, t=get, d=all, exp=4-5, loop=20, ub=16KB, "
                    "metric=bw, batch=7\n",
                    "pe: 0 size(per QP): 32B, total: 96B frame_id: 19\n[Verification] get: ");
}

TEST(on_one_machine_either_count_of_pes_sets_the_other)
{
    for (const char *const *line = WORDS("udma -e 3 -pes 4", "udma -e 3 -gnpus 4"); *line; line++) {
        struct process *process = run(*line);
        assert_verified(process, 1);
        assert_int_equal(count_text(process->out, "udma_perftest done in pe"), 4);
        assert_contains(contents("output/udma_bw_put_float_0.csv"), "\n8,4,1,");
    }
}

TEST(every_test_and_type_verifies)
{
    /* Of 1 to 8 bytes, the ten types have 26 sizes that hold an element. */
    assert_verified(run("udma -t all -d all --exponent-range 0 3"), 5 * 26);
    assert_int_equal(count_files(), 7 * 10);
    assert_contains(contents("output/udma_bw_bi_get_uint16_1.csv"), HEADER "2,2,1,16,");
    assert_verified(run("sdma -t ALL -d Int64 --exponent-range 16 17"), 10);
    assert_contains(contents("output/sdma_bw_put_signal_int64_0.csv"), HEADER "65536,");
    assert_verified(run("mte -t all -d char -e 5"), 5);
    assert_contains(contents("output/get_char_0.csv"), HEADER "32,2,32,16,");
}

TEST(batches_and_queue_pairs_verify)
{
    assert_verified(run("udma -t all -e 6 --batch 1"), 5);
    assert_verified(run("udma -t bi_get -b 4 -e 9 --batch 16 --ub-size 1"), 1);
    assert_contains(contents("output/udma_bw_bi_get_float_qp4_1.csv"), "\n512,2,4,1,");
    assert_verified(run("isomem --engine sdma -b 3 -e 15 --batch 7"), 1);
    assert_contains(contents("output/sdma_bw_put_float_qp3_0.csv"), "\n32768,2,3,16,");
    assert_verified(process_finish(start_at(free_address(), "udma -t all -e 16 --batch 7",
                                            WORDS("ISOMEM_ENGINE_THREAD=on"))),
                    5);
}

TEST(rdma_goes_through_the_network)
{
    assert_verified(run("rdma -t all -e 10 --batch 7"), 5);
    assert_contains(contents("output/rdma_bw_get_float_0.csv"), HEADER "1024,");
}

TEST(only_mte_sweeps_the_blocks)
{
    assert_verified(run("mte --block-range 2 4 -e 3"), 3);
    assert_contains(contents("output/put_float_0.csv"), "\n8,2,2,", "\n8,2,3,", "\n8,2,4,");
    assert_verified(run("udma --block-range 2 48 -e 3"), 1);
    assert_contains(contents("output/udma_bw_put_float_0.csv"), "\n8,2,1,");
}

TEST(a_batch_is_never_more_than_the_loop_count)
{
    struct process *process = run("udma --batch 40000 --loop-count 10 -e 8");
    assert_verified(process, 1);
    assert_contains(process->out, "batch=10\n");
}

TEST(latency_has_no_bandwidth_and_ignores_the_batch)
{
    assert_verified(run("udma --batch -1 --metric lat -e 3"), 1);
    assert_verified(run("udma --metric lat -e 3 --batch 40000"), 1);
    assert_contains(contents("output/udma_lat_put_float_0.csv"), "\n8,2,1,16,0.000000,",
                    ",0.000000\n");
}

TEST(the_chosen_pe_issues_and_alone_writes)
{
    assert_verified(process_finish(start_at(free_address(), "udma -pes 3 -gnpus 8 -t get -e 4",
                                            WORDS("SHMEM_CYCLE_PROF_PE=2"))),
                    1);
    assert_int_equal(count_files(), 1);
    assert_contains(contents("output/udma_bw_get_float_2.csv"), "\n16,3,1,");
    struct process *process =
        process_finish(start_at(free_address(), "udma", WORDS("SHMEM_CYCLE_PROF_PE=2")));
    assert_int_equal(process->status, 2);
    assert_contains(process->err, "SHMEM_CYCLE_PROF_PE is '2'", "0 to 1");
}

TEST(each_host_starts_its_own_pes)
{
    const char *address = free_address();
    struct process *late = start_at(address, "udma -pes 3 -fpe 2 -t bi_put -e 4", NULL);
    assert_verified(process_finish(start_at(address, "udma -pes 3 -fpe 0 -t bi_put -e 4", NULL)),
                    1);
    assert_verified(process_finish(late), 1);
    assert_contains(late->out, "done in pe 2");
    assert_int_equal(count_files(), 3);

    address = free_address();
    late = start_at(address, "udma -fpe 1 -e 5", NULL);
    assert_int_equal(process_finish(start_at(address, "udma -gnpus 1 -fpe 0 -e 4", NULL))->status,
                     1);
    assert_contains(process_finish(late)->err, "give all hosts the same options");
}

TEST(bandwidth_counts_from_the_first_start_to_the_last_end)
{
    assert_verified(run("faulty -b 4 -e 10"), 1);
    assert_string_equal(contents("output/udma_bw_put_float_qp4_0.csv"),
                        HEADER "1024,2,4,16,1.024000,4.000000,1.000000,0.953674\n");
}

TEST(the_heap_grows_to_fit) { assert_verified(run("faulty -pes 1 -e 29"), 1); }

TEST(a_failed_check_goes_on_and_fails_the_run)
{
    struct process *process = run("faulty -t all --exponent-range 6 9");
    assert_int_equal(process->status, 1);
    assert_int_equal(count_text(process->out, "[Verification] FAILED"), 5 + 1);
    assert_int_equal(count_text(process->out, VERIFIED), 20 - 6);
    assert_int_equal(count_text(process->out, "wrong data\n"), 6);
    assert_int_equal(count_text(process->out, "[FAILED] udma_perftest"), 2);
    assert_contains(process->err, "PE 1: element 15 of the 64 bytes", "PE 0: element 15",
                    "the signal of block 0 is 18000119, not 18000120");
}

TEST(mistakes_are_refused_with_a_reason)
{
    static const char *const cases[][2] = {
        {"udma --metric lat -t get", "only puts"},
        {"udma --metric lat -t all", "only puts"},
        {"udma -b 2 -t put_signal", "one QP"},
        {"sdma -b 2 -t all", "one QP"},
        {"udma --batch -1", "from 0 to"},
        {"udma --batch 32768 --loop-count 40000 --ub-size 4096", "at most 32767"},
        {"udma --batch 257 --loop-count 300", "--ub-size 17"},
        {"mte -e 62", "40 GiB"},
        {"mte -e 30", "40 GiB"},
        {"sdma -e 32", "at most 31"},
        {"mte -e 29 -pes 1024 -gnpus 1024", "the machine has"},
        {"udma -e 63", "0 to 62"},
        {"udma -e 1", "hold no float"},
        {"udma -e 3x", "'3x'"},
        {"udma --exponent-range 5 4", "smaller first"},
        {"udma --exponent-range 5", "two values"},
        {"mte --block-range 1 -e 3", "two values"},
        {"mte --block-range 1 33", "1 to 32"},
        {"udma -pes 1025", "at most 1024"},
        {"udma -b 0", "1 to 32"},
        {"udma -b 33", "1 to 32"},
        {"udma -t write", "put_signal or all"},
        {"udma -d double", "uint64 or all"},
        {"udma -a png", "plot or md"},
        {"udma --loop-count 0", "from 1"},
        {"udma --ub-size 99999999999999999999", "1 to 1048576"},
        {"udma -fpe 2", "PEs 0 to 1"},
        {"udma --colour", "--help"},
        {"udma put", "belongs to no option"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct process *process = run(cases[i][0]);
        assert_contains(process->err, cases[i][1]);
        assert_int_equal(process->status, 2);
    }
    assert_int_equal(access("output", F_OK), -1);
}

TEST(a_busy_port_is_named)
{
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in at = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof at;
    assert_false(bind(holder, (struct sockaddr *)&at, size) || listen(holder, 4) ||
                 getsockname(holder, (struct sockaddr *)&at, &size));
    char address[32];
    snprintf(address, sizeof address, "tcp://127.0.0.1:%d", ntohs(at.sin_port));
    struct process *process = process_finish(start_at(address, "udma", NULL));
    close(holder);
    assert_int_equal(process->status, 1);
    assert_contains(process->err, address, "is busy", "-ipport");
}

TEST(results_that_cannot_be_kept_fail_the_run)
{
    fclose(fopen("output", "w"));
    assert_contains(run("udma")->err, "cannot write to ./output");
    assert_false(remove("output") || mkdir("output", 0777) ||
                 symlink("/dev/full", "output/udma_bw_put_float_0.csv"));
    struct process *process = run("udma");
    assert_int_equal(process->status, 1);
    assert_int_equal(count_text(process->err, "udma_bw_put_float_0.csv: No space"), 1);
}

TEST(the_manual_has_every_option_of_the_help)
{
    struct process *process = run("mte --help");
    assert_clean(process);
    char manual[16384] = "", *end = manual;
    for (const char *at = contents(MANUAL); *at; at++)
        if (*at != '\\')
            *end++ = *at;
    int options = 0;
    for (char *rest = process->out, *word; (word = strsep(&rest, " \n,;"));) {
        if (word[0] == '-') {
            assert_contains(manual, word);
            options++;
        }
    }
    assert_true(options > 20);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, leave_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(the_defaults_sweep_puts_of_floats),
        IN_FOLDER(a_run_prints_its_settings_each_point_and_a_table),
        IN_FOLDER(on_one_machine_either_count_of_pes_sets_the_other),
        IN_FOLDER(every_test_and_type_verifies),
        IN_FOLDER(batches_and_queue_pairs_verify),
        IN_FOLDER(a_batch_is_never_more_than_the_loop_count),
        IN_FOLDER(rdma_goes_through_the_network),
        IN_FOLDER(only_mte_sweeps_the_blocks),
        IN_FOLDER(latency_has_no_bandwidth_and_ignores_the_batch),
        IN_FOLDER(the_chosen_pe_issues_and_alone_writes),
        IN_FOLDER(each_host_starts_its_own_pes),
        IN_FOLDER(bandwidth_counts_from_the_first_start_to_the_last_end),
        IN_FOLDER(the_heap_grows_to_fit),
        IN_FOLDER(a_failed_check_goes_on_and_fails_the_run),
        IN_FOLDER(mistakes_are_refused_with_a_reason),
        IN_FOLDER(a_busy_port_is_named),
        IN_FOLDER(results_that_cannot_be_kept_fail_the_run),
        IN_FOLDER(the_manual_has_every_option_of_the_help),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
