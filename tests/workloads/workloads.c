/* examples/moe, matmul_allreduce and work_queue, each of which checks itself. */
#include "listed.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

#define ONE_MACHINE "ISOMEM_NODE_SIZE=0"

/* `line` is the program's name and its options, with spaces between them. */
static struct process *start(int npes, const char *line, const char *const *environment)
{
    char count[16], words[256], program[4096], *rest;
    snprintf(count, sizeof count, "%d", npes);
    snprintf(words, sizeof words, "%s", line);
    snprintf(program, sizeof program, BIN_DIR "/%s", strtok_r(words, " ", &rest));
    const char *command[32] = {BIN_DIR "/oshrun", "-np", count, program};
    for (size_t i = 4; (command[i] = strtok_r(NULL, " ", &rest));)
        i++;
    return process_start(npes ? command : command + 3, environment);
}

static struct process *run(int npes, const char *line, const char *setting)
{
    return process_finish(start(npes, line, WORDS(setting)));
}

static struct process *succeeds(int npes, const char *line, const char *setting)
{
    struct process *job = run(npes, line, setting);
    assert_clean(job);
    assert_int_equal(count_text(job->out, "[SUCCESS]"), 1);
    return job;
}

static const char *const programs[] = {"moe", "matmul_allreduce", "work_queue"};

LISTED_TEST(the_defaults_work_on_any_number_of_pes)
{
    for (int i = 0; i < 3; i++) {
        char line[64];
        snprintf(line, sizeof line, "%s --rounds 3", programs[i]);
        assert_contains(succeeds(2, programs[i], ONE_MACHINE)->out, "10 rounds on 2 PEs", "/s");
        succeeds(1, line, ONE_MACHINE);
        succeeds(7, line, ONE_MACHINE);
    }
}

/* Each round one PE sends nothing, or one receives nothing, or all are idle, and so on. */
#define ROTATING "moe --routing rotating --tokens 9 --hidden 40 --window 4 "

LISTED_TEST(moe_survives_idle_and_overloaded_pes)
{
    succeeds(4, ROTATING "--rounds 1000", ONE_MACHINE);
}

LISTED_TEST(moe_takes_any_load)
{
    const char *const loads[] = {"--tokens 0", "--tokens 8", "--tokens 9", "--tokens 500",
                                 "--tokens 500 --routing SKEWED"};
    for (int i = 0; i < 5; i++)
        succeeds(
            4, text_of("moe --rounds 4 --hidden 550 --window 8 --routing one-expert %s", loads[i]),
            ONE_MACHINE);
}

LISTED_TEST(moe_with_another_window_on_one_pe_is_an_error)
{
    char address[128];
    snprintf(address, sizeof address, "ISOMEM_ADDRESS=%s", free_address());
    struct process *pes[] = {
        start(0, "moe --window 8", WORDS(address, "ISOMEM_PE=0", "ISOMEM_NPES=2")),
        start(0, "moe --window 9", WORDS(address, "ISOMEM_PE=1", "ISOMEM_NPES=2"))};
    for (int pe = 0; pe < 2; pe++) {
        assert_int_not_equal(process_finish(pes[pe])->status, 0);
        assert_contains(pes[pe]->err, "shmem_malloc", "32768", "36864");
    }
}

/* Less work than PEs, ragged ends, and runs that follow each other with no pause. */
static void awkward_shapes(const char *setting)
{
    succeeds(5, ROTATING "--rounds 30 --repeat 3", setting);
    succeeds(5, ROTATING "--rounds 30 --experts 3 --top 2 --window 1", setting);
    succeeds(5, "matmul_allreduce --rows 12 --columns 16 --inner 3 --tile 8 --repeat 3", setting);
    succeeds(3, "matmul_allreduce --rows 164 --columns 272 --inner 7 --tile 8 --repeat 3", setting);
    succeeds(5, "work_queue --scale 2 --degree 1 --repeat 3", setting);
    succeeds(3, "work_queue --scale 10 --degree 2 --repeat 3", setting);
    succeeds(5, "work_queue --algorithm pagerank --scale 2 --degree 1 --rounds 2", setting);
    succeeds(3, "work_queue --algorithm pagerank --scale 10 --degree 2 --rounds 2 --repeat 2",
             setting);
}

LISTED_TEST(awkward_shapes_work_on_one_machine) { awkward_shapes(ONE_MACHINE); }

LISTED_TEST(all_work_across_machines)
{
    awkward_shapes("ISOMEM_NODE_SIZE=2");
    succeeds(4, ROTATING "--rounds 1000", "ISOMEM_NODE_SIZE=1");
    succeeds(2, "moe --hidden 7168 --window 24 --rounds 2", "ISOMEM_NODE_SIZE=1");
    succeeds(3, "matmul_allreduce --columns 2048 --inner 4 --rounds 2", "ISOMEM_NODE_SIZE=1");
    succeeds(3, "work_queue --scale 16 --rounds 2", "ISOMEM_NODE_SIZE=1");
}

LISTED_TEST(puts_may_go_through_the_engine)
{
    succeeds(3, "matmul_allreduce --rows 512 --columns 2048 --inner 4 --tile 32 --rounds 2",
             "ISOMEM_ENGINE_THREAD=on");
    succeeds(2, "work_queue --scale 17 --degree 4 --rounds 2", "ISOMEM_ENGINE_THREAD=on");
}

static void passes_the_checker(const char *name, const char *const *options)
{
#ifdef CHECKED_PROGRAM
    const char *oshcc = BIN_DIR "/oshcc", *oshrun = BIN_DIR "/oshrun";
    const char *common = EXAMPLES "/workload/workload.c";
    const char *command[16] = {oshcc, "--check", "-O1", "-o", CHECKED_PROGRAM, common};
    glob_t sources;
    assert_int_equal(glob(text_of(EXAMPLES "/%s/*.c", name), 0, NULL, &sources), 0);
    assert_in_range(sources.gl_pathc, 2, 8);
    memcpy(command + 6, sources.gl_pathv, sources.gl_pathc * sizeof *command);
    command[6 + sources.gl_pathc] = "-lm";
    assert_clean(process_run(command, NULL));
    globfree(&sources);
    struct process *job =
        process_run(WORDS(oshrun, "-np", "3", CHECKED_PROGRAM, "--rounds=6", "--repeat=2",
                          options[0], options[1], options[2], options[3]),
                    NULL);
    assert_clean(job);
    assert_contains(job->out, "[SUCCESS]");
#else
    (void)name, (void)options;
    print_message("oshcc --check needs a native build without sanitizers\n");
    skip();
#endif
}

LISTED_TEST(the_checker_finds_no_race)
{
    passes_the_checker("moe",
                       WORDS("--routing=rotating", "--tokens=9", "--hidden=16", "--window=4"));
    passes_the_checker("matmul_allreduce",
                       WORDS("--rows=100", "--columns=16", "--inner=5", "--tile=4"));
    passes_the_checker("work_queue", WORDS("--scale=8", "--degree=4", "--seed=2"));
}

static void refuses(const char *line, const char *reason)
{
    struct process *job = run(2, line, "SHMEM_SYMMETRIC_SIZE=1M");
    assert_int_equal(job->status, 2);
    assert_int_equal(count_text(job->err, reason), 1);
}

LISTED_TEST(mistakes_in_options_are_named_once)
{
    refuses("moe --tokens many", "--tokens is 'many'");
    refuses("moe --window 0", "from 1 to 65536");
    refuses("moe --routing sideways", "'sideways' is not a choice of --routing");
    refuses("moe --experts 4", "--top is 8, but there are only 4");
    refuses("moe --window 4096", "do not fit the symmetric heap");
    refuses("matmul_allreduce --columns 100", "a multiple of 16");
    refuses("matmul_allreduce --rows", "--rows needs a value");
    refuses("work_queue --size 3", "--size is not an option");
    refuses("work_queue 12", "12 is not an option");
    struct process *help = run(2, "work_queue --help", ONE_MACHINE);
    assert_clean(help);
    assert_int_equal(count_text(help->out, "--scale"), 1);
}

/* Runs work_queue on a file with this text. */
static struct process *run_on_file(const char *text, const char *options)
{
    char path[] = "/tmp/isomem-edges-XXXXXX";
    int file = mkstemp(path);
    assert_int_equal(write(file, text, strlen(text)), strlen(text));
    close(file);
    struct process *job =
        run(3, text_of("work_queue --rounds 3 --file %s %s", path, options), ONE_MACHINE);
    unlink(path);
    return job;
}

static void reads(const char *text, const char *options, const char *size)
{
    struct process *job = run_on_file(text, options);
    assert_clean(job);
    assert_contains(job->out, size, "[SUCCESS]");
}

#define MATRIX "%%MatrixMarket matrix coordinate "

LISTED_TEST(edge_lists_are_read_as_people_have_them)
{
    const char *snap = "# Directed graph\n# From\tTo\n0\t7\n7\t90000000000\n\n5 7\n";
    reads(snap, "", "4 vertices and 3 directed edges");
    reads(snap, "--algorithm pagerank", "4 vertices and 3 directed edges");
    reads(snap, "--edges undirected", "4 vertices and 3 undirected edges");
    reads("\xef\xbb\xbf# Undirected graph\r\n1,2,0.5\r\n2,3,1", "", "3 vertices and 2 undirected");
    reads("\"node_1\",\"node_2\"\n\"1\",\"2\"\n", "", "2 vertices and 1 directed edges");
    reads("% sym unweighted\n1.0e+00 1.2e+01\n12 3.\n", "", "3 vertices and 2 undirected edges");
    reads(MATRIX "pattern symmetric\n% text\n9 9 2\n2 1\n9 2\n", "--algorithm pagerank",
          "9 vertices and 2 undirected edges");
    reads(MATRIX "real general\n2 5 1\n1 5 -1e3\n", "", "5 vertices and 1 directed edges");
}

static void refuses_file(const char *text, const char *reason)
{
    struct process *job = run_on_file(text, "");
    assert_int_equal(job->status, 2);
    assert_int_equal(count_text(job->err, reason), 1);
}

LISTED_TEST(mistakes_in_edge_lists_are_named_once)
{
    refuses("work_queue --file /no/such/file", "/no/such/file: No such file");
    refuses("work_queue --file /dev/zero", "line 1: expected a line of text");
    refuses_file("# nothing\n", "has no edges");
    refuses_file("1 2\n3 -4\n", "line 2: expected two vertices");
    refuses_file("1 2.5\n", "line 1: expected two vertices");
    refuses_file("from to\nann bob\n", "line 2: expected two vertices");
    refuses_file("PK\3\4\x14", "unpack it with unzip");
    refuses_file("1 2\r3 4\r", "ends in a newline");
    refuses_file("\x1f\x8b\x08", "unpack it with gunzip");
    refuses_file(MATRIX "pattern general\n3 3 1\n0 1\n", "line 3: the row must be from 1 to 3");
    refuses_file(MATRIX "pattern general\n3 3 2\n1 1\n", "announces 2 entries, and has 1");
    refuses_file("%%MatrixMarket matrix array real general\n", "the coordinate format");
}
