/* Combining whole arrays with a reducer's operators. */
#include "collective/reducer.h"
#include "team/span.h"

#include <string.h>

/* Bytes of partial results at each level of the tree, which stay in the first-level cache. */
#define TILE (4 * KIB)

/* Some elements of each input. */
struct tile {
    const struct fold *fold;
    size_t offset, elements;
};

/* Gives the partial result of a span of the inputs. It is in `out`, unless it is an input as it
 * stands. Only the last combination writes `out`, and `work` takes those before. */
/* NOLINTNEXTLINE(misc-no-recursion): the depth is the logarithm of the inputs. */
static const char *fold_span(const struct tile *tile, struct span span, char *out, char *work)
{
    const struct fold *fold = tile->fold;
    const struct reducer *reducer = fold->reducer;
    bool is_narrow = reducer->widen && !fold->from_partials;
    const char *first = fold->inputs[span.first] + tile->offset;
    if (span.count == 1) {
        if (is_narrow)
            reducer->widen(out, first, tile->elements);
        return is_narrow ? out : first;
    }
    _Alignas(CACHE_LINE) char spare[TILE];
    struct span right = span_half(span, true);
    const char *left = fold_span(tile, span_half(span, false), work, work);
    if (right.count == 1 && is_narrow)
        reducer->combine(out, left, fold->inputs[right.first] + tile->offset, tile->elements);
    else
        reducer->combine_partials(out, left, fold_span(tile, right, spare, spare), tile->elements);
    return out;
}

void reducer_fold_tiles(const struct fold *fold)
{
    const struct reducer *reducer = fold->reducer;
    size_t partial_bytes = reducer_widened(reducer, reducer->bytes),
           total = fold->bytes / reducer->bytes;
    _Alignas(CACHE_LINE) char work[TILE];
    for (size_t at = 0; at < total; at += TILE / partial_bytes) {
        struct tile tile = {fold, at * (fold->from_partials ? partial_bytes : reducer->bytes),
                            size_min(TILE / partial_bytes, total - at)};
        char *out = fold->out + at * (fold->to_partial ? partial_bytes : reducer->bytes);
        char *partial = reducer->narrow && !fold->to_partial ? work : out;
        const char *result = fold_span(&tile, (struct span){0, fold->count}, partial, work);
        if (result != partial)
            memcpy(partial, result, tile.elements * partial_bytes);
        if (!fold->to_partial && reducer->divide)
            reducer->divide(partial, tile.elements, reducer->members);
        if (partial != out)
            reducer->narrow(out, partial, tile.elements);
    }
}

void reducer_update(const struct reducer *reducer, void *out, const void *in, size_t count)
{
    reducer_fold(&(struct fold){reducer, out, (const char *[]){out, in}, 2,
                                .bytes = count * reducer->bytes});
}
