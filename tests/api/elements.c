#include "elements.h"

#include <complex.h>
#include <string.h>

typedef long double complex number;

uint64_t mix(uint64_t seed)
{
    seed = (seed + 1) * 0x9e3779b97f4a7c15U;
    seed = (seed ^ seed >> 29) * 0xd6e8feb86659fd93U;
    return seed ^ seed >> 32;
}

static uint64_t bits_load(struct type type, const void *element)
{
    uint64_t bits = 0;
    memcpy(&bits, element, type.bytes);
    return bits;
}

static number number_load(struct type type, const void *element)
{
    if (type.kind == KIND_COMPLEX)
        return type.bytes == sizeof(float complex) ? *(const float complex *)element
                                                   : *(const double complex *)element;
    return type.bytes == sizeof(float)    ? *(const float *)element
           : type.bytes == sizeof(double) ? *(const double *)element
                                          : *(const long double *)element;
}

static void number_store(struct type type, void *element, number value)
{
    if (type.kind == KIND_COMPLEX && type.bytes == sizeof(float complex))
        *(float complex *)element = (float complex)value;
    else if (type.kind == KIND_COMPLEX)
        *(double complex *)element = (double complex)value;
    else if (type.bytes == sizeof(float))
        *(float *)element = (float)creall(value);
    else if (type.bytes == sizeof(double))
        *(double *)element = (double)creall(value);
    else
        *(long double *)element = creall(value);
}

void element_make(struct type type, void *element, uint64_t seed)
{
    uint64_t bits[] = {mix(seed), mix(~seed)};
    if (type.kind >= KIND_REAL)
        number_store(type, element, (int)(bits[0] % 8) - 3.5 + ((int)(bits[1] % 3) - 1) * I);
    else
        memcpy(element, bits, type.bytes);
}

void element_make_sign(struct type type, void *element, uint64_t seed)
{
    number_store(type, element, mix(seed) % 2 ? 1 : -1);
}

void elements_make(struct type type, void *elements, size_t count, uint64_t seed)
{
    seed = mix(seed);
    for (size_t i = 0; i < count; i++)
        element_make(type, (char *)elements + i * type.bytes, seed + i);
}

bool elements_equal(struct type type, const void *a, const void *b, size_t count)
{
    if (!memcmp(a, b, count * type.bytes))
        return true;
    /* Padding, and the sign of a zero, may differ. */
    bool equal = type.kind >= KIND_REAL;
    for (size_t at = 0; equal && at < count * type.bytes; at += type.bytes)
        equal = number_load(type, (const char *)a + at) == number_load(type, (const char *)b + at);
    return equal;
}

int element_order(struct type type, const void *a, const void *b)
{
    if (type.kind >= KIND_REAL) {
        long double difference = creall(number_load(type, a) - number_load(type, b));
        return (difference > 0) - (difference < 0);
    }
    uint64_t sign = (uint64_t)(type.kind == KIND_SIGNED) << (type.bytes * 8 - 1);
    uint64_t x = bits_load(type, a) ^ sign, y = bits_load(type, b) ^ sign;
    return (x > y) - (x < y);
}

void element_combine(struct type type, const char *op, void *into, const void *with)
{
    if (op[0] == 'm') {
        if ((element_order(type, with, into) < 0) == (op[1] == 'i'))
            memcpy(into, with, type.bytes);
    } else if (type.kind >= KIND_REAL) {
        number a = number_load(type, into), b = number_load(type, with);
        number_store(type, into, op[0] == 's' ? a + b : a * b);
    } else {
        uint64_t a = bits_load(type, into), b = bits_load(type, with);
        uint64_t result = op[0] == 's'   ? a + b
                          : op[0] == 'p' ? a * b
                          : op[0] == 'a' ? a & b
                          : op[0] == 'o' ? a | b
                                         : a ^ b;
        memcpy(into, &result, type.bytes);
    }
}
