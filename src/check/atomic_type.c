#include "check/atomic_type.h"

/* The low bits of a code hold an element type, or one of these for a routine that names none. */
enum { ANY_4 = ELEMENT_DOUBLE + 1, ANY_8 };
enum { TYPE = 15, SIGNAL_SET = 16, SIGNAL_ADD = 32, SHARED_DOMAIN = 64 };

static unsigned any_of_same_size(unsigned type)
{
    return type >= ANY_4 ? type : type < ELEMENT_LONG ? ANY_4 : ANY_8;
}

unsigned atomic_type_of(const struct rma_op *op, bool shared_domain)
{
    unsigned domain = shared_domain ? SHARED_DOMAIN : 0;
    if (op->is_signal)
        return domain | ELEMENT_ULONG | (op->update.kind == ATOMIC_ADD ? SIGNAL_ADD : SIGNAL_SET);
    unsigned named = op->type;
    return domain | (named ? named : op->update.bytes == sizeof(uint32_t) ? ANY_4 : ANY_8);
}

const char *atomic_types_difference(unsigned a, unsigned b)
{
    unsigned low = (unsigned)size_min(a & TYPE, b & TYPE);
    unsigned high = (unsigned)size_max(a & TYPE, b & TYPE);
    if (low != high && high != any_of_same_size(low))
        return "type";
    if ((a | b) & SIGNAL_SET && (a | b) & SIGNAL_ADD)
        return "signal operator";
    return (a ^ b) & SHARED_DOMAIN ? "atomicity domain" : NULL;
}

bool atomic_types_agree(unsigned a, unsigned b) { return a && b && !atomic_types_difference(a, b); }
