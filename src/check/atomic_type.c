#include "check/atomic_type.h"

enum type { ANY_4 = 1, INT, UINT, FLOAT, ANY_8, LONG, ULONG, LONGLONG, ULONGLONG, DOUBLE };
enum { TYPE = 15, SIGNAL_SET = 16, SIGNAL_ADD = 32, SHARED_DOMAIN = 64 };

unsigned atomic_type_named(const char *call)
{
    static const struct {
        const char *name;
        enum type type;
    } names[] = {{"_int_", INT},      {"_int32_", INT},         {"_uint_", UINT},
                 {"_uint32_", UINT},  {"_long_", LONG},         {"_int64_", LONG},
                 {"_ptrdiff_", LONG}, {"_ulong_", ULONG},       {"_uint64_", ULONG},
                 {"_size_", ULONG},   {"_longlong_", LONGLONG}, {"_ulonglong_", ULONGLONG},
                 {"_float_", FLOAT},  {"_double_", DOUBLE}};
    static THREAD_LOCAL struct {
        const char *call;
        unsigned type;
    } last;
    if (last.call == call)
        return last.type;
    last.call = call;
    last.type = 0;
    for (size_t i = 0; i < COUNT_OF(names) && !last.type; i++)
        last.type = strstr(call, names[i].name) ? names[i].type : 0;
    return last.type;
}

unsigned atomic_type_of(const struct operation *operation, bool shared_domain)
{
    unsigned domain = shared_domain ? SHARED_DOMAIN : 0;
    if (operation->is_signal)
        return domain | ULONG | (operation->update.kind == ATOMIC_ADD ? SIGNAL_ADD : SIGNAL_SET);
    unsigned named = atomic_type_named(operation->call);
    return domain | (named ? named : operation->update.bytes == sizeof(uint32_t) ? ANY_4 : ANY_8);
}

const char *atomic_types_difference(unsigned a, unsigned b)
{
    unsigned low = (unsigned)size_min(a & TYPE, b & TYPE);
    unsigned high = (unsigned)size_max(a & TYPE, b & TYPE);
    if (low != high && low != (high < ANY_8 ? ANY_4 : ANY_8))
        return "type";
    if ((a | b) & SIGNAL_SET && (a | b) & SIGNAL_ADD)
        return "signal operator";
    return (a ^ b) & SHARED_DOMAIN ? "atomicity domain" : NULL;
}

bool atomic_types_agree(unsigned a, unsigned b) { return a && b && !atomic_types_difference(a, b); }
