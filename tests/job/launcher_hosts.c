/* oshrun's flags for hosts and placement, and what it tells the launcher that takes over. Scripts
 * that print their arguments stand in for those; tests/slurm has the real ones. */
#include "jobs.h"

#include <sched.h>
#include <sys/stat.h>

static char folder[] = "/tmp/isomem-launchers-XXXXXX";

static void file_write(const char *name, const char *text, size_t bytes)
{
    FILE *file = fopen(name, "we");
    assert_non_null(file);
    assert_int_equal(fwrite(text, 1, bytes, file), bytes);
    assert_false(fchmod(fileno(file), 0700) | fclose(file));
}

static void folder_remove(void) { process_run(WORDS("rm", "-r", folder), NULL); }

/* Its folders `slurm`, `ompi` and so on each hold one launcher. */
static void folder_enter(void)
{
    static const char *const launchers[][3] = {{"slurm", "srun", "none pmix"},
                                               {"bare", "srun", "none"},
                                               {"pmi2", "srun", "none pmi2"},
                                               {"ompi", "mpirun", "mpirun (Open MPI) 4.1"},
                                               {"mpich", "mpirun", "HYDRA build details"},
                                               {"prrte", "prterun", "prterun (PRRTE) 3.0"}};
    if (!access(folder, F_OK))
        return;
    assert_true(mkdtemp(folder) && !chdir(folder) && !atexit(folder_remove));
    for (size_t i = 0; i < sizeof launchers / sizeof *launchers; i++) {
        assert_false(mkdir(launchers[i][0], 0700));
        const char *script = text_of("#!/bin/sh\ncase $1 in --version | --mpi=list) echo '%s';;\n"
                                     "*) echo \"$0 $* $ISOMEM_PE\";; esac\n",
                                     launchers[i][2]);
        file_write(text_of("%s/%s", launchers[i][0], launchers[i][1]), script, strlen(script));
    }
}

/* Both texts are split by a shell. On this host, each PE prints "here". */
static struct process *launch(const char *variables, const char *flags)
{
    folder_enter();
    const char *script =
        text_of("exec env -i PATH=mpich:ompi:slurm %s \"$0\" %s /bin/echo here", variables, flags);
    return process_run(WORDS("sh", "-c", script, OSHRUN), NULL);
}

static void assert_refused(const struct process *job, int status, const char *complaint)
{
    assert_contains(job->err, complaint);
    assert_string_equal(job->out, "");
    assert_int_equal(job->status, status);
}

LISTED_TEST(the_flags_of_scripts_work_on_this_host)
{
    static const char *const flags[] = {
        "-np 3 -H localhost --oversubscribe --allow-run-as-root --mca btl self,vader",
        "-host LocalHost:2,127.0.0.1 --map-by slot --bind-to none",
        "--host=$(hostname):3 -map-by core:OVERSUBSCRIBE -bind-to core:overload-allowed",
        "-np 3 -H localhost:4,elsewhere:4 --bind-to socket --map-by package",
        "-N 3",
        "-ppn 3 -hosts localhost",
        "-np 3 -npernode 4 --bind-to numa",
        "--map-by ppr:3:node",
        "-np 3 --map-by ppr:3:socket:PE=1 --oversubscribe"};
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
        struct process *job = launch("", flags[i]);
        assert_int_equal(job->status, 0);
        assert_string_equal(job->out, "here\nhere\nhere\n");
    }
    assert_string_equal(launch("", "-np 1 --mca a b /usr/bin/printenv OMPI_MCA_a")->out, "b\n");
}

LISTED_TEST(a_binding_that_is_asked_for_is_made)
{
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    SKIP_IF(!WITH_HWLOC || CPU_COUNT(&cpus) < 2, "this needs hwloc and two CPUs");
    const char *count = "/bin/sh -c 'exec /usr/bin/nproc'";
    assert_string_equal(launch("", text_of("-np 1 --bind-to hwthread %s", count))->out, "1\n");
    assert_string_equal(
        launch("", text_of("-np 1 --bind-to hwthread --map-by slot:PE=2 %s", count))->out, "2\n");
    assert_int_equal(count_text(launch("", text_of("-np 2 --bind-to none %s", count))->out,
                                text_of("%d\n", CPU_COUNT(&cpus))),
                     2);
    assert_refused(launch("", "-np 2 --map-by slot:PE=9999"), 2, "--oversubscribe");
}

LISTED_TEST(pes_are_placed_on_the_hosts)
{
    static const char *const cases[][2] = {
        {"-H a,b,a", "-n 3 --host a:2,b:1 --map-by slot"},
        {"-np 5 -H a -H ' b , '", "-n 5 --host a:3,b:2"},
        {"-np 5 -H a:4,b:4,c:4", "--host a:4,b:1 "},
        {"-np 5 -H a:4,b:1,c:4 --map-by node", "--host a:2,b:1,c:2 --map-by node"},
        {"-N 2 -H a,b:0,c", "-n 4 --host a:2,c:2"},
        {"-np 3000 -H a,b,c", "a:1000,b:1000,c:1000"},
        {"-H a:2 --map-by socket:PE=4 --bind-to Core", "socket:PE=4 --bind-to core"},
        {"-H a --allow-run-as-root --mca btl ^uct", "--allow-run-as-root --mca btl ^uct"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_contains(launch("", cases[i][0])->out, "ompi/mpirun", cases[i][1], "/bin/echo here");
    const char *line = launch("ISOMEM_PE=3 UCX_TLS=tcp A=1 B=2", "-H a -x A -x C=3 --check")->out;
    assert_contains(line, "-x UCX_TLS", "-x A", "-x C", "-x ISOMEM_CHECK", "here \n");
    assert_null(strstr(line, "-x B"));
}

#define BYTES(text) text, sizeof(text) - 1

LISTED_TEST(host_files_are_read_as_people_save_them)
{
    static const struct {
        const char *text;
        size_t bytes;
    } files[] = {{BYTES("a slots=2\nb slots=1\n")},
                 {BYTES("\xEF\xBB\xBF# nodes\r\n\r\n  a\tSlots = 2 # big\r\nb")},
                 {BYTES("a:2\rb:1\r")},
                 {BYTES("a\nb\nA\n")},
                 {BYTES("a 2\nb max-slots=1\nc slots=0\n")},
                 {BYTES("\xFF\xFE"
                        "a\0:\0"
                        "2\0\r\0\n\0b\0")},
                 {BYTES("\xFE\xFF\0a\0:\0"
                        "2\0#\x4E\x0A\0\n\0b")}};
    folder_enter();
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        file_write("hosts", files[i].text, files[i].bytes);
        assert_contains(launch("", i % 2 ? "-hostfile hosts" : "--machinefile=hosts")->out,
                        "-n 3 --host a:2,b:1 ");
    }
    assert_contains(launch("", "--hostfile hosts -H a")->out, "-n 2 --host a:2 ");
    file_write("hosts", BYTES("\xFF\xFEz\0z"));
    assert_contains(launch("", "-hostfile hosts")->err, "from UTF-16; save it as UTF-8");
    file_write("hosts", BYTES("localhost slots=2\r\n"));
    assert_string_equal(launch("", "-np 2 -hostfile hosts")->out, "here\nhere\n");
}

LISTED_TEST(random_host_files_place_like_a_simple_model)
{
    static const char *const forms[] = {"h%d slots=%d\n", "H%d:%d\r\n", " h%d  %d # x\n\n"};
    folder_enter();
    for (int round = 0; round < 20; round++) {
        char text[256] = "", wanted[128] = "";
        int slots[4] = {0}, pes[4] = {0}, npes = 1 + (int)draw(30);
        for (int line = 0; line < 8; line++) {
            int host = line < 4 ? line : (int)draw(4), count = 1 + (int)draw(3);
            slots[host] += count;
            snprintf(strchr(text, '\0'), 32, forms[line < 4 ? 2 * draw(2) : draw(3)], host, count);
        }
        for (int pe = 0, host = 0, turn = 0; pe < npes; pe++) {
            while (host < 4 && pes[host] >= slots[host])
                host++;
            pes[host < 4 ? host : turn++ % 4]++;
        }
        for (int host = 0; host < 4 && pes[host]; host++)
            snprintf(strchr(wanted, '\0'), 32, "%sh%d:%d", host ? "," : "", host, pes[host]);
        file_write("hosts", text, strlen(text));
        assert_contains(launch("", text_of("-np %d -f hosts", npes))->out,
                        text_of("--host %s ", wanted));
    }
}

LISTED_TEST(mistakes_about_hosts_are_named)
{
    static const char *const cases[][3] = {
        {"a\nb slots=two\n", "-f hosts", "hosts, line 2: 'two'"},
        {"a\r\n\r\nb slot=2\r\n", "-f hosts", "line 3: 'slot'"},
        {"n[1-4]\n", "-f hosts", "scontrol show hostnames"},
        {"# none\n", "-f hosts", "names no host"},
        {"a slots=1 max_slots=2\n", "-np 3 -f hosts", "room for 2 of the 3"},
        {"a\n", "-f hosts -H b", "names b"},
        {"", "--hostfile absent", "absent: No such file"},
        {"", "--hostfile .", "Is a directory"},
        {"", "--hostfile /dev/zero", "not text"},
        {"", "-H -oProxyCommand=x", "no host name"},
        {"", "-H 'a;b'", "no host name"},
        {"", "-H ''", "names no host"},
        {"", "-H a:-1", "no count"},
        {"", "-np 5 -N 2 -H a,b", "room for 4 of the 5"},
        {"", "-np 4 -N 2", "need more hosts"},
        {"", "-np 2 --map-by rack", "'rack'"},
        {"", "--map-by ppr:2:socket", "needs -np"},
        {"", "-np 2 --bind-to cpu", "'cpu'"},
        {"", "-np 2 --mca btl=self", "NAME VALUE"},
        {"a:2 slots=4\n", "-f hosts", "follows the count of a"},
        {"", "-N 2 --map-by ppr:3:node", "given twice"},
        {"", "-np 2 -N 2 --map-by ppr:1:socket", "give one"},
        {"", "-np 2 --map-by node --map-by slot", "given twice"},
        {"", "-np 2 --map-by slot:PE=1:PE=2", "--map-by is"},
        {"", "-np 2 --bind-to core --no-bind", "given twice"},
        {"", "-np 2 --mca a 1 --mca a 2", "given twice"},
        {"", "-H [2001:db8::7]:2", "takes no IPv6 address"},
        {"", "-H a -- /bin/echo :", "':'"}};
    folder_enter();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        file_write("hosts", cases[i][0], strlen(cases[i][0]));
        assert_refused(launch("", cases[i][1]), 2, cases[i][2]);
    }
}

#define TWO_NODES "SLURM_JOB_ID=7 SLURM_JOB_NUM_NODES=2 'SLURM_JOB_CPUS_PER_NODE=4(x2)' "

LISTED_TEST(the_launcher_that_takes_over_has_pmi)
{
    assert_contains(launch("PATH=mpich:prrte:ompi", "-H a")->out, "prrte/prterun");
    assert_contains(launch("ISOMEM_LAUNCHER=prrte/prterun", "-H a")->out, "prrte/prterun");
    assert_refused(launch("PATH=mpich:slurm", "-H a"), 127, "Open MPI's mpirun or prterun");
    assert_refused(launch("ISOMEM_LAUNCHER=absent", "-H a"), 127, "ISOMEM_LAUNCHER");
    assert_refused(launch("ISOMEM_LAUNCHER=Local", "-H a"), 2, "another host");
    assert_contains(launch(TWO_NODES "PATH=bare:ompi", "-np 5")->out, "mpirun", "ppr:3:node");
    assert_refused(launch(TWO_NODES "PATH=bare", "-np 4"), 127, "srun with PMIx");
    assert_contains(launch(TWO_NODES "PATH=pmi2:ompi", "-np 4")->out, "srun --mpi=pmi2");
    assert_contains(launch(TWO_NODES "SLURM_MPI_TYPE=pmi2", "-np 4")->out, "srun --mpi=pmi2");
}

LISTED_TEST(what_has_no_effect_is_named)
{
    static const char *const cases[][3] = {
        {"", "-np 2 -x UNSET", "-x UNSET has no effect"},
        {"", "-np 2 --mca spml ucx", "--mca spml has no effect"},
        {"", "-np 2 --map-by numa", "--map-by numa does not place"},
        {"", "-np 2 --map-by ppr:1:core", "--map-by ppr:1:core does not place"},
        {"", "-np 2 --map-by slot:PE=2 --bind-to none", "PE=2 has no effect"},
        {TWO_NODES, "-np 2 --map-by socket", "--map-by socket does not place"},
        {TWO_NODES, "-np 2 --bind-to l2cache", "becomes --cpu-bind=cores"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct process *job = launch(cases[i][0], cases[i][1]);
        assert_contains(job->err, cases[i][2]);
        assert_contains(job->out, "here");
    }
    assert_clean(launch("", "-np 2 -x PATH --map-by core --oversubscribe --allow-run-as-root"));
    assert_refused(launch(TWO_NODES "PATH=ompi", "-N 2 --map-by slot:PE=2"), 2, "ppr:2:node");
}

LISTED_TEST(any_address_of_this_host_keeps_the_job_here)
{
    const char *script = "ip link add one type veth peer name two && ip link set one up && "
                         "ip address add 192.0.2.7/24 dev one && "
                         "ip address add 2001:db8::7/64 dev one nodad && exec \"$@\"";
    SKIP_IF(process_run(WORDS("unshare", "--net", "sh", "-c", script, "sh", "true"), NULL)->status,
            "this needs IPv6, and the right to make a network namespace");
    struct process *job = process_run(
        WORDS("unshare", "--net", "sh", "-c", script, "sh", OSHRUN, "-H",
              "192.0.2.7,2001:DB8:0::7,[2001:db8::7]:2,::1,[::1],::ffff:192.0.2.7", "echo", "here"),
        WORDS("ISOMEM_LAUNCHER=local"));
    assert_clean(job);
    assert_int_equal(count_text(job->out, "here\n"), 7);
}

LISTED_TEST(an_allocation_goes_to_srun_unless_it_is_this_node)
{
    const char *line = launch(TWO_NODES, "-np 8 --bind-to core")->out;
    assert_contains(line, "srun --mpi=pmix --ntasks=8 --nodes=2", "--cpu-bind=cores");
    assert_null(strstr(line, "--overcommit"));
    assert_contains(launch(TWO_NODES, "-np 9")->out, "--overcommit");
    assert_contains(launch(TWO_NODES "'SLURM_TASKS_PER_NODE=3(x2)'", "")->out, "--ntasks=6");
    assert_contains(launch("SLURM_JOB_ID=7 SLURM_JOB_NUM_NODES=1", "-np 2")->out, "srun");

    static const char *const here[][2] = {
        {"SLURM_JOB_ID=7 SLURM_JOB_NUM_NODES=1 SLURMD_NODENAME=a SLURM_NTASKS=2", ""},
        {TWO_NODES "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2", "-np 2"},
        {TWO_NODES "ISOMEM_LAUNCHER=local", "-np 2"},
        {TWO_NODES, "-np 2 -H localhost"}};
    for (int i = 0; i < 4; i++)
        assert_string_equal(launch(here[i][0], here[i][1])->out, "here\nhere\n");
}
