/* Ranges move between GPU and host memory in every pairing, on one machine and over TCP. */
#include "../support/check.h"

#include <cuda_runtime.h>
#include <errno.h>
#include <shmemx.h>
#include <vector>

constexpr size_t PIECES = 300, PIECE = 5000, BYTES = PIECES * PIECE;

struct memory {
    bool is_on_gpu;
    char *start;

    memory(bool on_gpu, const std::vector<char> &content) : is_on_gpu(on_gpu)
    {
        CHECK(on_gpu ? !cudaMalloc(&start, BYTES) : (start = new char[BYTES]) != nullptr);
        CHECK(!cudaMemcpy(start, content.data(), BYTES, cudaMemcpyDefault));
        CHECK(!cudaDeviceSynchronize());
    }

    ~memory() { is_on_gpu ? (void)cudaFree(start) : delete[] start; }

    bool holds(const std::vector<char> &content) const
    {
        std::vector<char> found(BYTES);
        CHECK(!cudaMemcpy(found.data(), start, BYTES, cudaMemcpyDefault));
        return found == content;
    }
};

static void move(shmemx_endpoint_t owner, shmemx_peer_t peer, bool from_gpu, bool to_gpu,
                 bool writes)
{
    std::vector<char> data(BYTES), expected(BYTES);
    std::vector<shmemx_range_t> ranges;
    for (size_t i = 0; i < BYTES; i++)
        data[i] = expected[(PIECES - 1 - i / PIECE) * PIECE + i % PIECE] = (char)(i % 251);
    for (size_t i = 0; i < PIECES; i++)
        ranges.push_back({i * PIECE, (PIECES - 1 - i) * PIECE, PIECE});
    memory source(from_gpu, data), dest(to_gpu, std::vector<char>(BYTES));
    const memory &local = writes ? source : dest, &remote = writes ? dest : source;

    shmemx_region_t region;
    CHECK(!shmemx_region_register(owner, remote.start, BYTES, SHMEMX_REGION_WRITABLE, &region));
    shmemx_access_t access = {};
    const char *bytes = (const char *)shmemx_region_descriptor(region, &access.descriptor_bytes);
    std::vector<char> descriptor(bytes, bytes + access.descriptor_bytes);
    access.descriptor = descriptor.data();
    access.local = local.start;
    access.local_bytes = BYTES;
    access.ranges = ranges.data();
    access.range_count = PIECES;
    auto start = writes ? shmemx_peer_write : shmemx_peer_read;
    CHECK_EQUAL(start(peer, &access, nullptr), 0);
    CHECK(dest.holds(expected));

    shmemx_atomic_t fetch = {descriptor.data(), descriptor.size(), 0, 8, SHMEMX_ATOMIC_FETCH, 0, 0};
    CHECK_EQUAL(shmemx_peer_atomic(peer, &fetch, nullptr, nullptr),
                remote.is_on_gpu ? -ENOTSUP : 0);

    /* A transfer that is cut off by revoking or cancelling changes nothing afterwards. */
    shmemx_transfer_t transfer;
    CHECK(!start(peer, &access, &transfer));
    writes ? shmemx_region_revoke(region) : (void)shmemx_transfer_cancel(transfer);
    CHECK(!cudaMemcpy(dest.start, data.data(), BYTES, cudaMemcpyDefault));
    int status = shmemx_transfer_wait(transfer, 0);
    CHECK(!status || status == (writes ? -ESTALE : -ECANCELED));
    CHECK(!shmemx_peer_notify(peer, "", 0, nullptr));
    CHECK(dest.holds(data));
    if (!writes)
        shmemx_region_revoke(region);
    shmemx_transfer_free(transfer);
}

int main()
{
    for (uint64_t flags : {0, SHMEMX_ENDPOINT_NO_SHARED_MEMORY}) {
        shmemx_endpoint_attr_t attr = {"lo", flags};
        shmemx_endpoint_t owner, initiator;
        shmemx_peer_t peer;
        size_t bytes;
        CHECK(!shmemx_endpoint_create(&attr, &owner));
        CHECK(!shmemx_endpoint_create(&attr, &initiator));
        const void *address = shmemx_endpoint_address(owner, &bytes);
        CHECK(!shmemx_endpoint_connect(initiator, address, bytes, &peer, nullptr));
        for (int pairing = 0; pairing < 8; pairing++)
            move(owner, peer, pairing & 1, pairing & 2, pairing & 4);

        shmemx_region_t region;
        memory on_gpu(true, std::vector<char>(BYTES));
        CHECK_EQUAL(shmemx_region_register(owner, on_gpu.start, BYTES << 20, 0, &region), -EFAULT);
        shmemx_endpoint_destroy(initiator);
        shmemx_endpoint_destroy(owner);
    }
}
