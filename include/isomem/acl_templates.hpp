/* Not for programs: the type-generic names of <aclshmem.h>, for C++. */
#ifndef ISOMEM_ACL_TEMPLATES_HPP
#define ISOMEM_ACL_TEMPLATES_HPP

#if __cplusplus < 201703L
#error "<aclshmem.h> needs C++17; compile with -std=c++17"
#endif

extern "C++" {

#include <type_traits>

namespace isomem::acl
{

/* Keeps an argument from deciding the element's type. */
template <typename T> using same = typename std::remove_cv<T>::type;

/* The last argument of a UDMA put or get that is in no batch. */
struct alone {
};

ISOMEM_ACL_INLINE isomem_acl_action action(alone) { return {0, nullptr}; }
ISOMEM_ACL_INLINE isomem_acl_action action(aclshmemx_defer_t defer)
{
    return {ISOMEM_ACL_DEFER, defer.state};
}
ISOMEM_ACL_INLINE isomem_acl_action action(aclshmemx_submit_t submit)
{
    return {ISOMEM_ACL_SUBMIT, submit.state};
}

/* Stands for a config that was left out: a deferred call then asks for no completion. */
static constexpr aclshmemx_udma_op_config_t unset = {1, 0, 0, 0};

template <const aclshmemx_udma_op_config_t &Config> struct is_unset : std::false_type {
};
template <> struct is_unset<unset> : std::true_type {
};

template <const aclshmemx_udma_op_config_t &Config, typename Last = alone>
ISOMEM_ACL_INLINE aclshmemx_udma_op_config_t config()
{
    constexpr bool silent = is_unset<Config>::value && std::is_same<Last, aclshmemx_defer_t>::value;
    constexpr aclshmemx_udma_op_config_t chosen = {silent ? 0 : Config.cqe, Config.se, Config.fence,
                                                   Config.odr};
    return chosen;
}

template <const aclshmemx_udma_op_config_t &Config, typename T>
ISOMEM_ACL_INLINE T atomic(const char *call, enum isomem_acl_atomic kind, unsigned how,
                           const T *dst, same<T> cond, same<T> value, int pe)
{
    static_assert(std::is_integral<T>::value && (sizeof(T) == 4 || sizeof(T) == 8),
                  "UDMA atomics take 32- and 64-bit integers");
    return static_cast<T>(
        isomem_acl_udma_atomic(call, kind, how, dst, sizeof(T), static_cast<uint64_t>(cond),
                               static_cast<uint64_t>(value), pe, config<Config>()));
}

} // namespace isomem::acl

/* clang-format off */
#define ISOMEM_ACL_CONFIG const aclshmemx_udma_op_config_t &Config = isomem::acl::unset
#define ISOMEM_ACL_TRANSFER(name, how, qp) \
    {#name, how, dst, src, sizeof(T), (uintptr_t)buf, ub_size, elem_size, pe, qp, sync_id}

/* `...` is the parameters after `pe`. */
#define ISOMEM_ACL_MOVE(name, how, qp, ...) \
    template <typename T, typename Buf> \
    ISOMEM_ACL_INLINE void name(T *dst, const T *src, Buf buf, uint64_t ub_size, \
                                uint64_t elem_size, int pe, __VA_ARGS__) \
    { \
        isomem_acl_transfer(ISOMEM_ACL_TRANSFER(name, how, qp)); \
    }
#define ISOMEM_ACL_UDMA_MOVE(name, how, qp, ...) \
    template <typename T, ISOMEM_ACL_CONFIG, typename Buf, typename Last = isomem::acl::alone> \
    ISOMEM_ACL_INLINE void name(T *dst, const T *src, Buf buf, uint64_t ub_size, \
                                uint64_t elem_size, int pe, __VA_ARGS__, Last last = {}) \
    { \
        isomem_acl_udma(ISOMEM_ACL_TRANSFER(name, ISOMEM_ACL_UDMA | (how), qp), \
                        isomem::acl::config<Config, Last>(), isomem::acl::action(last)); \
    }
#define ISOMEM_ACL_SDMA_END(name, function, qp, ...) \
    template <typename Buf> ISOMEM_ACL_INLINE void name(Buf buf, uint64_t ub_size, __VA_ARGS__) \
    { \
        function(#name, (uintptr_t)buf, ub_size, qp, sync_id); \
    }
#define ISOMEM_ACL_SIGNAL(name, qp, ...) \
    template <typename T, ISOMEM_ACL_CONFIG> \
    ISOMEM_ACL_INLINE void name(T *dst, const T *src, uint64_t elem_size, uint64_t *sig_addr, \
                                uint64_t value, __VA_ARGS__) \
    { \
        isomem_acl_udma_signal(#name, dst, src, sizeof(T), elem_size, sig_addr, value, pe, qp, \
                               isomem::acl::config<Config>()); \
    }
#define ISOMEM_ACL_ATOMIC(result, name, kind, cond, value, ...) \
    template <typename T, ISOMEM_ACL_CONFIG> \
    ISOMEM_ACL_INLINE result aclshmemx_udma_atomic##name(__VA_ARGS__, int pe) \
    { \
        unsigned how = std::is_void_v<result> ? 0 : ISOMEM_ACL_GET; \
        return static_cast<result>(isomem::acl::atomic<Config, T>( \
            "aclshmemx_udma_atomic" #name, kind, how, dst, cond, value, pe)); \
    }
#define ISOMEM_ACL_OPERATOR(result, name, kind) \
    ISOMEM_ACL_ATOMIC(result, name, kind, 0, value, T *dst, isomem::acl::same<T> value)

ISOMEM_ACL_MOVE(aclshmemx_mte_put_nbi, ISOMEM_ACL_MTE, 0, uint32_t sync_id)
ISOMEM_ACL_MOVE(aclshmemx_mte_get_nbi, ISOMEM_ACL_MTE | ISOMEM_ACL_GET, 0, uint32_t sync_id)

ISOMEM_ACL_MOVE(aclshmemx_sdma_put_nbi, ISOMEM_ACL_SDMA, 0, uint32_t sync_id)
ISOMEM_ACL_MOVE(aclshmemx_sdma_get_nbi, ISOMEM_ACL_SDMA | ISOMEM_ACL_GET, 0, uint32_t sync_id)
ISOMEM_ACL_MOVE(aclshmemx_sdma_qp_put_nbi, ISOMEM_ACL_SDMA, qp_idx, uint32_t qp_idx,
                uint32_t sync_id)
ISOMEM_ACL_MOVE(aclshmemx_sdma_qp_get_nbi, ISOMEM_ACL_SDMA | ISOMEM_ACL_GET, qp_idx,
                uint32_t qp_idx, uint32_t sync_id)
ISOMEM_ACL_SDMA_END(aclshmemx_sdma_quiet, isomem_acl_sdma_quiet, 0, uint32_t sync_id)
ISOMEM_ACL_SDMA_END(aclshmemx_sdma_notify_record, isomem_acl_sdma_notify, 0, uint32_t sync_id)
ISOMEM_ACL_SDMA_END(aclshmemx_sdma_qp_quiet, isomem_acl_sdma_quiet, qp_idx, uint32_t qp_idx,
                    uint32_t sync_id)
ISOMEM_ACL_SDMA_END(aclshmemx_sdma_qp_notify_record, isomem_acl_sdma_notify, qp_idx,
                    uint32_t qp_idx, uint32_t sync_id)

ISOMEM_ACL_UDMA_MOVE(aclshmemx_udma_put_nbi, 0, 0, uint32_t sync_id)
ISOMEM_ACL_UDMA_MOVE(aclshmemx_udma_get_nbi, ISOMEM_ACL_GET, 0, uint32_t sync_id)
ISOMEM_ACL_UDMA_MOVE(aclshmemx_udma_qp_put_nbi, 0, qp_idx, uint32_t qp_idx, uint32_t sync_id)
ISOMEM_ACL_UDMA_MOVE(aclshmemx_udma_qp_get_nbi, ISOMEM_ACL_GET, qp_idx, uint32_t qp_idx,
                     uint32_t sync_id)
ISOMEM_ACL_SIGNAL(aclshmemx_udma_put_signal_nbi, 0, int pe)
ISOMEM_ACL_SIGNAL(aclshmemx_udma_qp_put_signal_nbi, qp_idx, int pe, uint32_t qp_idx)

ISOMEM_ACL_ATOMIC(T, _fetch, ISOMEM_ACL_FETCH, 0, 0, const T *dst)
ISOMEM_ACL_ATOMIC(void, _inc, ISOMEM_ACL_ADD, 0, 1, T *dst)
ISOMEM_ACL_ATOMIC(T, _fetch_inc, ISOMEM_ACL_ADD, 0, 1, T *dst)
ISOMEM_ACL_ATOMIC(T, _compare_swap, ISOMEM_ACL_COMPARE_SWAP, cond, value, T *dst,
                  isomem::acl::same<T> cond, isomem::acl::same<T> value)
ISOMEM_ACL_OPERATOR(void, _set, ISOMEM_ACL_SET)
ISOMEM_ACL_OPERATOR(T, _swap, ISOMEM_ACL_SWAP)
ISOMEM_ACL_OPERATOR(void, _add, ISOMEM_ACL_ADD)
ISOMEM_ACL_OPERATOR(T, _fetch_add, ISOMEM_ACL_ADD)
ISOMEM_ACL_OPERATOR(void, _and, ISOMEM_ACL_AND)
ISOMEM_ACL_OPERATOR(T, _fetch_and, ISOMEM_ACL_AND)
ISOMEM_ACL_OPERATOR(void, _or, ISOMEM_ACL_OR)
ISOMEM_ACL_OPERATOR(T, _fetch_or, ISOMEM_ACL_OR)
ISOMEM_ACL_OPERATOR(void, _xor, ISOMEM_ACL_XOR)
ISOMEM_ACL_OPERATOR(T, _fetch_xor, ISOMEM_ACL_XOR)

#define ISOMEM_ACL_OVERLOAD(result, name, op, T, parameters, arguments) \
    static inline ISOMEM_ACL_TYPED result aclshmem##op parameters { return aclshmem##name arguments; }
ISOMEM_CONTEXT_OVERLOADS(ISOMEM_ACL_OVERLOAD)
ISOMEM_WAIT_DISTINCT(ISOMEM_WAITS, ISOMEM_ACL_OVERLOAD)
/* clang-format on */
}

#endif
