/* A site is a place in the program, together with the call or access made there. PEs that share
 * the checker's memory give a site the same small number, so each can name another's. 0 is an
 * unknown site. */
#pragma once

#include "check/checker.h"
#include "check/source.h"

#define SITES_MAX 16384

/* Returned by value, to be used within the expression: printf("%s", site_line(...).text). */
struct phrase {
    char text[320];
};

struct phrase phrase_of(const char *format, ...) PRINTF_LIKE(1, 2);

size_t site_control_bytes(void);
void site_open(struct checker *checker);

/* `address` is a return address, and `call` a string that never changes. */
unsigned site_at(struct checker *checker, uintptr_t address, const char *call);
unsigned site_here(struct checker *checker, const char *call);

/* That of a load or a store, from its race_run_key(). */
static inline unsigned site_of_instruction(struct checker *checker, uintptr_t key)
{
    return site_at(checker, key / 2, key & 1 ? "a store" : "a load");
}

const char *site_call(const struct checker *checker, unsigned site);

/* "file.c:12", or failing that the binary and an address. */
struct phrase site_line(const struct checker *checker, unsigned site);

/* The same for a return address in a binary, or for a line of a source file. */
struct phrase site_line_in(const char *path, uintptr_t offset, bool is_line);

/* Loads what finds lines, for a caller that may first need one while the process exits. */
void site_prepare_lines(void);

/* The executable's variable at one of its addresses in this process; no name if unknown. */
struct variable site_variable(uintptr_t address);
