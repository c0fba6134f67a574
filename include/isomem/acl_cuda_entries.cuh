/* Not for programs: the entries of <isomem/acl_engines.h> on a GPU. All threads of a block run the
 * kernel's text and make each call together, so the block acts as one. Towards a mapped PE every
 * engine is the block's own loads and stores. Towards others, each QP has a ring. */
#ifndef ISOMEM_ACL_CUDA_ENTRIES_CUH
#define ISOMEM_ACL_CUDA_ENTRIES_CUH

#ifdef ISOMEM_ACLSHMEM_H
#error "under nvcc, include <aclshmem.hpp> before <aclshmem.h>, or instead of it"
#endif

#include <nv/target>
#include <shmemx_cuda.cuh>

/* A GPU has no long double, and nvcc would say so of calls that the program never makes. */
#ifdef __NVCC__
#pragma nv_diagnostic push
#pragma nv_diag_suppress 20208
#endif

/* The typed calls become functions for both processors, and the library's get other names here. */
#define ISOMEM_ACL_TYPED __host__ __device__
#define ISOMEM_ACL_DECLARE(result, name, op, T, parameters, arguments)                             \
    result isomem_acl_host##name parameters __asm__("aclshmem" #name);                             \
    extern "C++" __host__ __device__ inline result aclshmem##name parameters;

#define ISOMEM_ACL_INLINE ISOMEM_DEVICE
#define ISOMEM_ACL_ENTRY(name) ::isomem::acl_cuda::name

namespace isomem::acl_cuda
{
ISOMEM_DEVICE void move(void *dst, const void *src, size_t bytes, int pe, uint32_t qp, unsigned how,
                        const char *call);
ISOMEM_DEVICE void signal(void *dst, const void *src, size_t bytes, uint64_t *sig_addr,
                          uint64_t value, int pe, uint32_t qp, unsigned how, const char *call,
                          int sig_op = SHMEM_SIGNAL_SET);
ISOMEM_DEVICE uint64_t atomic(const void *dst, size_t bytes, int kind, uint64_t value,
                              uint64_t cond, int pe, unsigned how, const char *call);
ISOMEM_DEVICE void quiet(int pe, uint32_t qp, unsigned how, const char *call);
ISOMEM_DEVICE void notify(uint32_t qp, const char *call);

[[noreturn]] ISOMEM_DEVICE void refuse(int rule, uint64_t given, uint64_t wanted, const char *call)
{
    shmemx::detail::fail(ISOMEM_CUDA_JOB, ISOMEM_CUDA_FRONT, call, rule, nullptr, given, wanted);
}
} // namespace isomem::acl_cuda

#include <aclshmem.h>

namespace isomem::acl_cuda
{
namespace detail = shmemx::detail;
using shmemx::block;

static_assert(int(ISOMEM_ACL_FETCH) == ISOMEM_RING_FETCH &&
                  int(ISOMEM_ACL_SET) == ISOMEM_RING_SET &&
                  int(ISOMEM_ACL_SWAP) == ISOMEM_RING_SWAP &&
                  int(ISOMEM_ACL_COMPARE_SWAP) == ISOMEM_RING_COMPARE_SWAP &&
                  int(ISOMEM_ACL_ADD) == ISOMEM_RING_ADD &&
                  int(ISOMEM_ACL_AND) == ISOMEM_RING_AND && int(ISOMEM_ACL_OR) == ISOMEM_RING_OR &&
                  int(ISOMEM_ACL_XOR) == ISOMEM_RING_XOR,
              "the kinds of atomics pass as the ring's");

/* One more flag for `how`: the call is a typed one, which has MTE's QP but may use the network. */
constexpr unsigned high_level = 1U << 16;

/* Does what must come before an operation, and returns its options of <isomem/cuda/request.cuh>. */
ISOMEM_DEVICE unsigned prepare(uint32_t qp, unsigned how, const char *call)
{
    unsigned engine = how & ISOMEM_ACL_ENGINE, options = 0;
    if (qp >= detail::opened(ISOMEM_CUDA_JOB, call)->queues[engine])
        refuse(ISOMEM_CUDA_RULE_QP, qp, how, call);
    if (engine != ISOMEM_ACL_MTE && !(how & ISOMEM_ACL_ALL_QPS))
        options |= detail::on_qp | qp;
    if (engine == ISOMEM_ACL_UDMA || how & high_level)
        options |= detail::by_network;
    if (how & (ISOMEM_ACL_ORDERED | ISOMEM_ACL_FENCE))
        shmemx_device::quiet<block>(ISOMEM_CUDA_JOB, options);
    return options;
}

/* Gives all threads the first one's value. */
ISOMEM_DEVICE uint64_t share(uint64_t value)
{
    __shared__ uint64_t slot;
    block::sync();
    if (block::rank() == 0)
        slot = value;
    block::sync();
    return slot;
}

/* One copy of the loops serves all the calls of a kernel. */
ISOMEM_DEVICE_APART void copy_bytes(char *to, const char *from, size_t bytes)
{
    detail::move<block>(to, from, bytes);
}

ISOMEM_DEVICE void move(void *dst, const void *src, size_t bytes, int pe, uint32_t qp, unsigned how,
                        const char *call)
{
    unsigned options = prepare(qp, how, call);
    auto *to = static_cast<char *>(dst);
    const auto *from = static_cast<const char *>(src);
    if (bytes && how & ISOMEM_ACL_GET)
        detail::transfer<block, true>(ISOMEM_CUDA_JOB, from, to, bytes, pe, options, call,
                                      [=](char *mapped) { copy_bytes(to, mapped, bytes); });
    else if (bytes)
        detail::transfer<block, false>(ISOMEM_CUDA_JOB, to, from, bytes, pe, options, call,
                                       [=](char *mapped) { copy_bytes(mapped, from, bytes); });
}

ISOMEM_DEVICE void signal(void *dst, const void *src, size_t bytes, uint64_t *sig_addr,
                          uint64_t value, int pe, uint32_t qp, unsigned how, const char *call,
                          int sig_op)
{
    move(dst, src, bytes, pe, qp, how, call);
    shmemx_device::signal<block>(ISOMEM_CUDA_JOB, sig_addr, value, sig_op, pe, call,
                                 prepare(qp, how & ~(ISOMEM_ACL_ORDERED | ISOMEM_ACL_FENCE), call));
}

template <class Bits>
ISOMEM_DEVICE uint64_t update(const void *word, int kind, Bits value, Bits cond, int pe,
                              unsigned how, const char *call)
{
    unsigned options =
        prepare(0, how, call) | (how & ISOMEM_ACL_GET ? unsigned{detail::fetches} : 0);
    uint64_t old = 0;
    if (block::rank() == 0) {
        old = detail::update(ISOMEM_CUDA_JOB, static_cast<const Bits *>(word), unsigned(kind),
                             value, cond, pe, options, call);
        /* As on a CPU, a kernel may poll a flag with these and then read the data. */
        if (how & ISOMEM_ACL_GET)
            __threadfence_system();
    }
    return how & ISOMEM_ACL_GET ? share(old) : 0;
}

ISOMEM_DEVICE uint64_t atomic(const void *dst, size_t bytes, int kind, uint64_t value,
                              uint64_t cond, int pe, unsigned how, const char *call)
{
    return bytes == 8 ? update<unsigned long long>(dst, kind, value, cond, pe, how, call)
                      : update(dst, kind, unsigned(value), unsigned(cond), pe, how, call);
}

ISOMEM_DEVICE void quiet(int pe, uint32_t qp, unsigned how, const char *call)
{
    if (how & ISOMEM_ACL_ONE_PE)
        detail::check_pe(ISOMEM_CUDA_JOB, pe, call);
    prepare(qp, how | ISOMEM_ACL_FENCE, call);
}

ISOMEM_DEVICE void notify(uint32_t qp, const char *call)
{
    shmemx_device::notify_record<block>(ISOMEM_CUDA_JOB, int(qp), call,
                                        prepare(qp, ISOMEM_ACL_SDMA, call));
}

/* ---- Profiling. The first thread reads the clock, when all have come. ---- */

template <class Action> ISOMEM_DEVICE void on_frame(int frame, const char *call, Action action)
{
    detail::as_one<block>([=] {
        unsigned index = shmemx::grid::block_index();
        prepare(0, ISOMEM_ACL_MTE, call);
        if (unsigned(frame) >= ISOMEM_CUDA_FRAMES || index >= ISOMEM_CUDA_PROFILED_BLOCKS)
            detail::fail(ISOMEM_CUDA_JOB, ISOMEM_CUDA_BAD_FRAME, call, 0, nullptr, uint64_t(frame));
        action(isomem_cuda_current.frames[index * ISOMEM_CUDA_FRAMES + unsigned(frame)]);
    });
}

ISOMEM_DEVICE void prof_start(int frame)
{
    on_frame(frame, "SHMEMI_PROF_START",
             [](isomem_cuda_frame &own) { own.started = detail::nanoseconds(); });
}

ISOMEM_DEVICE void prof_end(int frame)
{
    const char *call = "SHMEMI_PROF_END";
    on_frame(frame, call, [=](isomem_cuda_frame &own) {
        uint64_t now = detail::nanoseconds();
        if (!own.started)
            detail::fail(ISOMEM_CUDA_JOB, ISOMEM_CUDA_NOT_STARTED, call, 0, nullptr,
                         uint64_t(frame));
        own = {0, own.nanoseconds + now - own.started, own.calls + 1};
    });
}

/* ---- Ending the job with a message ---- */

/* Returns what stands for one of the message's arguments. */
template <class T> ISOMEM_DEVICE uint64_t keep(T value, char *text, unsigned &used)
{
    if constexpr (std::is_convertible_v<T, const char *>) {
        unsigned start = used;
        for (const char *at = value; at && *at && used < ISOMEM_CUDA_ABORT_TEXT - 1; at++)
            text[used++] = *at;
        used += used < ISOMEM_CUDA_ABORT_TEXT - 1;
        return start;
    } else if constexpr (std::is_floating_point_v<T>) {
        return detail::bit_cast<uint64_t>(double(value));
    } else {
        return uint64_t(value);
    }
}

template <class... Values>
[[noreturn]] ISOMEM_DEVICE void abort_kernel(const char *format, Values... values)
{
    static_assert(sizeof...(Values) <= ISOMEM_CUDA_ABORT_VALUES, "a GPU passes on 16 values");
    const char *call = "aclshmem_kernel_abort";
    /* One thread speaks, and the process ends under the others. */
    while (atomicExch(&detail::opened(ISOMEM_CUDA_JOB, call)->control->aborting, 1U) &&
           !shmemx::instance_status())
        __nanosleep(1'000'000);
    isomem_cuda_abort &record = isomem_cuda_current.fault->abort;
    unsigned used = 0;
    keep(format, record.text, used);
    [[maybe_unused]] uint64_t *next = record.values;
    ((*next++ = keep(values, record.text, used)), ...);
    detail::fail(ISOMEM_CUDA_JOB, ISOMEM_CUDA_ABORT, call);
}
} // namespace isomem::acl_cuda

#include <isomem/acl_cuda_typed.cuh>

#ifdef __NVCC__
#pragma nv_diagnostic pop
#endif

#endif
