#include "verify.h"

#include "options.h"

#include <inttypes.h>
#include <string.h>

#define CHUNK_WORDS 8192

struct chunk {
    size_t offset, bytes;
    uint64_t words[CHUNK_WORDS];
};

/* Steps through the data of all blocks. The chunk starts zeroed. */
static bool chunk_next(struct chunk *chunk, const struct point *point)
{
    if (chunk->bytes)
        chunk->offset += point->bytes < point->stride ? point->stride : chunk->bytes;
    chunk->bytes = point->bytes < sizeof chunk->words ? point->bytes : sizeof chunk->words;
    return chunk->offset < point->stride * (size_t)point->blocks;
}

static void chunk_fill(struct chunk *chunk, uint64_t number, int pe, uint64_t flip)
{
    uint64_t first = (number << 52) + ((uint64_t)pe << 32) + chunk->offset / sizeof(uint64_t) + 1;
    for (size_t i = 0; i * sizeof(uint64_t) < chunk->bytes; i++) {
        /* Spreads all three over the low bytes too, which are all that a small point has. */
        uint64_t word = (first + i) * UINT64_C(0x9e3779b97f4a7c15);
        word ^= word >> 32;
        chunk->words[i] = word ^ word >> 16 ^ word >> 24 ^ flip;
    }
}

static int chunk_store(const struct device_calls *device, const struct chunk *chunk, char *buffer)
{
    return device->copy(buffer + chunk->offset, chunk->bytes, chunk->words, chunk->bytes,
                        ACL_MEMCPY_HOST_TO_DEVICE);
}

int verify_prepare(const struct device_calls *device, const struct point *point, uint64_t number,
                   int pe, int sender)
{
    int status = 0;
    for (struct chunk chunk = {0}; !status && chunk_next(&chunk, point);) {
        chunk_fill(&chunk, number, pe, 0);
        status = chunk_store(device, &chunk, point->source);
        chunk_fill(&chunk, number, sender, UINT64_MAX);
        status = status ? status : chunk_store(device, &chunk, point->dest);
    }
    return status;
}

static bool verify_signals(const struct device_calls *device, const struct point *point, int pe)
{
    uint64_t signals[BLOCKS_MOST], last = point->first_signal + WARM_UP_CALLS + point->calls - 1;
    if (device->copy(signals, sizeof signals, point->signals, sizeof signals,
                     ACL_MEMCPY_DEVICE_TO_HOST))
        return false;
    for (int block = 0; block < point->blocks; block++) {
        if (signals[block] != last) {
            complain("PE %d: the signal of block %d is %" PRIu64 ", not %" PRIu64, pe, block,
                     signals[block], last);
            return false;
        }
    }
    return true;
}

bool verify_arrival(const struct device_calls *device, const struct point *point, uint64_t number,
                    int pe, int sender)
{
    for (struct chunk chunk = {0}; chunk_next(&chunk, point);) {
        unsigned char found[sizeof chunk.words];
        if (device->copy(found, sizeof found, point->dest + chunk.offset, chunk.bytes,
                         ACL_MEMCPY_DEVICE_TO_HOST))
            return false;
        chunk_fill(&chunk, number, sender, 0);
        const unsigned char *expected = (const unsigned char *)chunk.words;
        if (!memcmp(found, expected, chunk.bytes))
            continue;
        size_t at = 0;
        while (found[at] == expected[at])
            at++;
        complain("PE %d: element %zu of the %zu bytes of block %zu is not what PE %d has", pe,
                 (chunk.offset + at) % point->stride / point->width, point->bytes,
                 chunk.offset / point->stride, sender);
        return false;
    }
    return point->operation != OPERATION_PUT_SIGNAL || verify_signals(device, point, pe);
}
