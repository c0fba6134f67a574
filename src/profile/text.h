/* Figures as people read them, and a program's names as safe text. */
#pragma once

#include "check/site.h"

#include <stdio.h>

/* The caller frees the result. */
char *text_format(const char *format, ...) PRINTF_LIKE(1, 2);

/* open_memstream() and realloc(), for memory without which there is no way to go on. */
FILE *text_open(char **text, size_t *length);
void *array_grow(void *array, size_t count, size_t size);

/* These have a point for the decimals whatever the program's locale. */
struct phrase text_time(int64_t nanoseconds);
struct phrase text_bytes(uint64_t bytes);
struct phrase text_count(uint64_t count);
struct phrase text_percent(double part, double whole);

/* Where a call is made, as "file.c:12". The fields are those of `struct place`. */
struct phrase text_line(const char *file, uint64_t offset, bool is_line);

/* Puts '?' for each control character, and for each byte that is not part of valid UTF-8. */
void text_clean(char *text);

/* These take clean text. */
void text_write_json(FILE *out, const char *text);
void text_write_html(FILE *out, const char *text);
