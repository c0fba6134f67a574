/* oshrun says when a PE was killed for lack of memory. */
#include "jobs.h"

#include <sys/mman.h>

SCENARIO(fill_memory)
{
    shmem_init();
    if (shmem_my_pe() == 1) {
        char *block = mmap(NULL, 256 * MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(block != MAP_FAILED);
        memset(block, 1, 256 * MIB);
    }
    shmem_finalize();
}

/* Runs its arguments in a control group of 64 MiB and no swap, below ours. */
static const char in_small_group[] =
    "v1=$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)\n"
    "if [ -n \"$v1\" ]; then\n"
    "    group=/sys/fs/cgroup/memory$v1 limit=limit_in_bytes swap=swappiness\n"
    "else\n"
    "    group=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup) limit=max swap=swap.max\n"
    "fi\n"
    "group=$group/isomem-test-$$\n"
    "mkdir \"$group\" || exit 77\n"
    "trap 'rmdir \"$group\"' EXIT\n"
    "echo 64M >\"$group/memory.$limit\" && echo 0 >\"$group/memory.$swap\" || exit 77\n"
    "sh -c 'echo $$ >\"$0/cgroup.procs\" || exit 77; exec \"$@\"' \"$group\" \"$@\"";

#define RUN_IN_SMALL_GROUP(...)                                                                    \
    process_run(WORDS("sh", "-c", in_small_group, "sh", OSHRUN, "-np", "2", __VA_ARGS__), NULL)

LISTED_TEST(a_pe_that_its_control_group_kills_is_said_to_lack_memory)
{
    SKIP_IF(*SANITIZE, "sanitizers need more memory than the group has");
    struct process *job = RUN_IN_SMALL_GROUP(self_path(), "fill_memory");
    SKIP_IF(job->status == 77, "this user cannot make a control group with a memory limit");
    assert_reported(job, "PE 1", "memory ran out", "control group allows 64 MiB");
    assert_int_equal(job->status, 137);
    assert_reported(RUN_IN_SMALL_GROUP("sh", "-c", "\"$0\" fill_memory; exit", self_path()), "PE 1",
                    "memory ran out");
}

/* Runs a PE that does `event` and is killed, with files of our own in the place of the kernel's. */
static struct process *run_with_counts(const char *prepare, const char *event)
{
    const char *script =
        text_of("mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir -p job/step &&"
                "echo 0::/job/step >self && echo 'oom_kill 5' >vmstat &&"
                "mount --bind self /proc/$$/cgroup && mount --bind vmstat /proc/vmstat || exit 77;"
                "%s; exec \"$0\" -np 1 sh -c \"$1; kill -9 \\$\\$\"",
                prepare);
    SKIP_IF(process_run(WORDS("unshare", "-rm", "true"), NULL)->status, "no mount namespaces");
    struct process *job =
        process_run(WORDS("unshare", "-rm", "sh", "-c", script, OSHRUN, event), NULL);
    SKIP_IF(job->status == 77, "the kernel's files cannot be covered");
    return job;
}

LISTED_TEST(kills_are_counted_by_version_2_groups_and_by_the_machine)
{
    const char *version_2 = "echo 104857600 >job/memory.max; echo max >job/step/memory.max;"
                            "printf 'oom 2\\noom_kill 1\\n' >job/step/memory.events";
    const char *in_group = "printf 'oom 3\\noom_kill 2\\n' >job/step/memory.events";
    const char *in_machine = "echo oom_kill 6 >vmstat";
    assert_reported(run_with_counts(version_2, in_group), "memory ran out", "allows 100 MiB");
    assert_reported(run_with_counts("true", in_machine), "memory ran out", "the machine has");
    assert_reported(run_with_counts(version_2, in_machine), "perhaps", "another control group");
    struct process *job = run_with_counts(version_2, "true");
    assert_reported(job, "signal 9");
    assert_null(strstr(job->err, "memory"));
}
