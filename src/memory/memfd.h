/* Shared memory that no file system names. A page of it exists once it is read or written. */
#pragma once

#include "base/platform.h"

/* A memfd, and where this process has mapped it. The program may have closed the descriptor; the
 * functions below then work from the mapping, more slowly. */
struct memfd {
    int descriptor;
    char *start;
};

/* The offsets from `start` up to, but not including, `end`. */
struct run {
    size_t start, end;
};

/* Returns the descriptor of `bytes` of zeros, for system_descriptor_close(); or -errno. */
int memfd_open(const char *name, size_t bytes);

/* The largest that the limit on file sizes allows. */
size_t memfd_largest(void);

/* Finds the first run of existing pages in `within`, and cuts it to that. Whatever lies before the
 * run reads as zeros. Returns false if there is none. */
bool memfd_find_data(const struct memfd *memfd, struct run within, struct run *data);

/* The first offset from `offset` on at which a page may exist; SIZE_MAX if none does. */
size_t memfd_skip_hole(const struct memfd *memfd, size_t offset);

/* The bytes in existing pages, all of which lie below `end`. */
size_t memfd_committed(const struct memfd *memfd, size_t end);

/* Zeroes a range to the byte, and frees every page that lies wholly in it. */
void memfd_remove(const struct memfd *memfd, size_t offset, size_t bytes);
