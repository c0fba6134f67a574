/* Combining whole arrays with a reducer's operators. */
#include "collective/reducer.h"

#include <string.h>

/* Bytes of partial results that stay in the first-level cache. */
#define TILE (8 * KIB)

static void finish(const struct reducer *reducer, void *out, void *partial, size_t count)
{
    if (UNLIKELY(reducer->divide))
        reducer->divide(partial, count, reducer->members);
    if (reducer->narrow)
        reducer->narrow(out, partial, count);
}

/* Only the last combination writes `out`, which may be any of the inputs. */
static void fold_tile(const struct reducer *reducer, char *out, const char *const *inputs,
                      int count, size_t offset, size_t elements, bool partial)
{
    _Alignas(CACHE_LINE) char tile[TILE];
    const char *sofar = inputs[0] + offset;
    char *last = reducer->widen && !partial ? tile : out;
    if (reducer->widen) {
        reducer->widen(count > 1 ? tile : last, sofar, elements);
        sofar = tile;
    } else if (count == 1) {
        memmove(out, sofar, elements * reducer->bytes);
    }
    for (int i = 1; i < count; i++, sofar = tile)
        reducer->combine(i == count - 1 ? last : tile, sofar, inputs[i] + offset, elements);
    if (!partial)
        finish(reducer, out, last, elements);
}

void reducer_fold(const struct reducer *reducer, void *out, const char *const *inputs, int count,
                  size_t bytes, bool partial)
{
    /* Sizes of elements are powers of two, and a division takes as long as a small fold. */
    int shift = __builtin_ctzl(reducer->bytes);
    size_t tile = reducer->widen ? TILE / 2 : TILE, scale = reducer->widen && partial ? 2 : 1;
    if (!count && bytes)
        memset(out, 0, bytes);
    for (size_t at = 0; count && at < bytes; at += tile)
        fold_tile(reducer, (char *)out + at * scale, inputs, count, at,
                  size_min(tile, bytes - at) >> shift, partial);
}

static const void *as_partial(const struct reducer *reducer, void *tile, const char *values,
                              bool is_partial, size_t first, size_t count)
{
    values += first * reducer_element_bytes(reducer, is_partial);
    if (is_partial || !reducer->widen)
        return values;
    reducer->widen(tile, values, count);
    return tile;
}

void reducer_combine(const struct combination *how, size_t first, const void *theirs, size_t count)
{
    const struct reducer *reducer = how->reducer;
    _Alignas(CACHE_LINE) char tiles[2][TILE];
    size_t most = TILE / reducer_element_bytes(reducer, true);
    for (size_t at = 0; at < count; at += most) {
        size_t n = size_min(most, count - at);
        const void *a = as_partial(reducer, tiles[0], how->ours, how->ours_partial, first + at, n);
        const void *b = as_partial(reducer, tiles[1], theirs, how->theirs_partial, at, n);
        char *out = how->out + (first + at) * reducer_element_bytes(reducer, !how->finish);
        char *partial = how->finish && reducer->narrow ? tiles[0] : out;
        reducer->combine_partials(partial, how->theirs_first ? b : a, how->theirs_first ? a : b, n);
        if (how->finish)
            finish(reducer, out, partial, n);
    }
}

void reducer_update(const struct reducer *reducer, void *out, const void *in, size_t count)
{
    reducer_fold(reducer, out, (const char *[]){out, in}, 2, count * reducer->bytes, false);
}
