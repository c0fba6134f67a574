/* A plain model of the element types, against which results are compared. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ELEMENT_MOST 16

enum kind { KIND_UNSIGNED, KIND_SIGNED, KIND_REAL, KIND_COMPLEX };

struct type {
    enum kind kind;
    size_t bytes;
};

uint64_t mix(uint64_t seed);

/* Integers get all their bits. Floating types get values whose sums and products are exact on
 * up to 10 PEs. */
void element_make(struct type type, void *element, uint64_t seed);
void elements_make(struct type type, void *elements, size_t count, uint64_t seed);

bool elements_equal(struct type type, const void *a, const void *b, size_t count);

/* Negative, zero or positive, as from strcmp(). */
int element_order(struct type type, const void *a, const void *b);

/* `op` is one of sum, prod, min, max, and, or, xor; what follows it in the text is ignored. */
void element_combine(struct type type, const char *op, void *into, const void *with);

/* 1 or -1, of a real or complex type. */
void element_make_sign(struct type type, void *element, uint64_t seed);
