/* NVSHMEM as a contender. It is a module, because it needs relocatable device code. */
#include "contender.cuh"

#include <cstdlib>
#include <nvshmem.h>
#include <nvshmemx.h>

struct nvshmem_calls {
    static __device__ void put(char *dest, const char *source, size_t bytes)
    {
        nvshmemx_putmem_nbi_block(dest, source, bytes, 1);
    }
    static __device__ void put_word(uint64_t *dest, uint64_t value)
    {
        nvshmem_uint64_p(dest, value, 1);
    }
    static __device__ void quiet()
    {
        __syncthreads();
        if (threadIdx.x == 0)
            nvshmem_quiet();
        __syncthreads();
    }
    static void finish() { nvshmem_finalize(); }
};

bool start_peer(int pe, void (*share)(void *, size_t), contender *peer)
{
    /* Both PEs are on this machine, so it has no use for a network. */
    setenv("NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", "lo", 1);
    setenv("NVSHMEM_REMOTE_TRANSPORT", "none", 1);
    nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
    if (pe == 0 && nvshmemx_get_uniqueid(&id))
        return false;
    share(&id, sizeof id);
    nvshmemx_init_attr_t attr = NVSHMEMX_INIT_ATTR_INITIALIZER;
    if (nvshmemx_set_attr_uniqueid_args(pe, 2, &id, &attr) ||
        nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attr))
        return false;
    void *dest = nvshmem_malloc(largest), *source = nvshmem_malloc(source_bytes);
    if (!dest || !source)
        return false;
    *peer = enter<nvshmem_calls>(dest, source, nvshmem_ptr(dest, 1));
    return peer->theirs;
}
