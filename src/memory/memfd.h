/* Shared memory that no file system names. A page of it exists once it is read or written. */
#pragma once

#include "base/platform.h"

/* A memfd, and where this process has mapped it. The program may have closed the descriptor; the
 * functions below then work from the mapping, more slowly. They are also slower, and as right,
 * under a kernel that does not tell where the holes are, or cannot make one. */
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
 * run reads as zeros. Returns false if there is none. Pages of zeros may count as holes. */
bool memfd_find_data(const struct memfd *memfd, struct run within, struct run *data);

/* The first offset from `offset` on at which a page may exist; SIZE_MAX if none does. */
size_t memfd_skip_hole(const struct memfd *memfd, size_t offset);

/* The bytes in existing pages, all of which lie below `end`; `end` if the kernel does not count. */
size_t memfd_committed(const struct memfd *memfd, size_t end);

/* Zeroes a range to the byte, and keeps its holes. */
void memfd_zero(const struct memfd *memfd, struct run range);

/* Frees every page that lies wholly in a range. If the kernel refuses, they keep their contents,
 * and it returns false. */
bool memfd_release(const struct memfd *memfd, struct run range);

/* Zeroes a range to the byte, and frees its whole pages if it can. */
void memfd_remove(const struct memfd *memfd, struct run range);
