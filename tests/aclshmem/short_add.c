/* Linked into the udma_atomic_add example, so that its check fails: each atomic adds 1 too few. */
#include <aclshmem.h>

__typeof__(isomem_acl_atomic) __real_isomem_acl_atomic, __wrap_isomem_acl_atomic;

uint64_t __wrap_isomem_acl_atomic(const void *dst, size_t bytes, enum isomem_acl_atomic kind,
                                  uint64_t value, uint64_t cond, int pe, unsigned how,
                                  const char *call)
{
    return __real_isomem_acl_atomic(dst, bytes, kind, value - 1, cond, pe, how, call);
}
