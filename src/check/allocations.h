/* The program's symmetric objects: blocks of the heap, live and freed, and variables. */
#pragma once

#include "check/site.h"

void allocations_open(struct checker *checker);
void allocations_close(struct checker *checker);

void allocations_add(struct checker *checker, uint64_t symaddr, size_t bytes, unsigned site);
void allocations_remove(struct checker *checker, uint64_t symaddr, unsigned site);

/* Blocks that the program allocated with HOST_SIDE. */
void allocations_place_on_host(struct checker *checker, uint64_t symaddr);
bool allocations_is_on_host(struct checker *checker, uint64_t symaddr);

/* Reports a range that does not lie within one live object. `role` is such as "dest". */
void allocations_check(struct checker *checker, uint64_t symaddr, size_t bytes, const char *role,
                       int pe, unsigned site);

/* The same for a buffer of this PE, which need not be symmetric. */
void allocations_check_local(struct checker *checker, const void *buffer, size_t bytes,
                             const char *role, unsigned site);

/* Such as "byte 8 of the 40 bytes allocated at a.c:3". It works with checking off, too. */
struct phrase allocations_name(struct checker *checker, uint64_t symaddr);

/* " (allocated at file.c:6)", or where the block there was freed; empty if none is known. */
struct phrase allocations_origin(struct checker *checker, uint64_t symaddr);
