#include "base/atomic.h"

#include "base/float_mode.h"

#include <isomem/combine.h>

_Static_assert(ATOMIC_MIN_SIGNED - ATOMIC_MIN == ISOMEM_ORDER_SIGNED &&
                   ATOMIC_MIN_FLOAT - ATOMIC_MIN == ISOMEM_ORDER_FLOAT &&
                   ATOMIC_MAX_SIGNED - ATOMIC_MAX == ISOMEM_ORDER_SIGNED &&
                   ATOMIC_MAX_FLOAT - ATOMIC_MAX == ISOMEM_ORDER_FLOAT,
               "a kind is the first of its three plus an order");

uint64_t atomic_apply_by_loop(void *word, unsigned bytes, enum atomic_kind kind, uint64_t value)
{
    if (kind != ATOMIC_ADD_FLOAT) {
        bool is_max = kind >= ATOMIC_MAX;
        return isomem_word_extreme(word, bytes, value, is_max,
                                   (int)kind - (is_max ? ATOMIC_MAX : ATOMIC_MIN));
    }
    /* Any thread of either PE may carry out the sum, and its bits must not depend on which. */
    struct float_mode mode;
    float_mode_enter(&mode, FLOAT_UNIT_VECTOR);
    uint64_t old = isomem_word_add_float(word, bytes, value);
    float_mode_leave(&mode);
    return old;
}
