/* Makes a system call fail, as a sandbox or an old kernel does. */
#pragma once

#include "listed.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* The call fails if its argument of this index lies from `least` to `most`. */
struct refusal {
    unsigned call, error;
    unsigned argument, least, most;
};

#define ALWAYS 0, 0, UINT32_MAX

/* It holds for good in this thread, and in the threads and processes that it starts. */
static inline void refuse(struct refusal refusal)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, refusal.call, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                 offsetof(struct seccomp_data, args) + refusal.argument * sizeof(uint64_t)),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, refusal.least, 0, 2),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, refusal.most, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | refusal.error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog program = {sizeof steps / sizeof *steps, steps};
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

/* A kernel with filters looks at the missing program. */
#define SKIP_WITHOUT_FILTERS()                                                                     \
    SKIP_IF(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL) && errno != EFAULT,                   \
            "the kernel has no seccomp filters")

/* What gVisor does with shared memory. */
static inline void refuse_holes(void)
{
    refuse((struct refusal){SYS_lseek, EINVAL, 2, SEEK_DATA, SEEK_HOLE});
    refuse((struct refusal){SYS_madvise, ENOSYS, 2, MADV_REMOVE, MADV_REMOVE});
}
