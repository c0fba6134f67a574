/* What the parts of the engines' test share. Every PE works on the next one. */
#pragma once

#include "check.h"

#include <aclshmem.h>

#define BUF 1024
#define UB_SIZE 4096
#define SDMA_QPS 72
#define UDMA_QPS 4
#define WORDS_MOST (1 << 18)

extern int me, npes, next, previous;
extern uint32_t *source, *dest; /* symmetric, with WORDS_MOST each */

/* After a barrier: `dest` begins with `count` values of that PE, and the next is untouched. */
void expect(int pe, size_t count);

void launch(int blocks, void (*kernel)(void *), size_t count);

void test_udma(void);
void test_high_level(void);
