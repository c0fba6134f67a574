/* A pair is a faulty program and its corrected twin in one function, which `fixed` switches.
 * "PROGRAM" lists its pairs, and "PROGRAM NAME faulty|fixed" runs one under oshrun. The faulty one
 * prints what the checker must say of it. */
#pragma once

#include <shmemx.h>
#include <stdbool.h>
#include <stddef.h>

extern int me;
extern bool fixed;

/* The program's own: starts the library. */
void pair_start(void);

void pair_register(const char *name, int pes, const char *words, void (*run)(void));
void pair_expect(const char *file, int line);

/* The report must hold `words`. */
#define PAIR(name, pes, words)                                                                     \
    static void pair_##name(void);                                                                 \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        pair_register(#name, pes, words, pair_##name);                                             \
    }                                                                                              \
    static void pair_##name(void)

/* The report must name this line. */
#define AT(expression) (pair_expect(__FILE__, __LINE__), (expression))

/* What only the corrected twin does, and what it does instead. */
#define FIX(expression) (fixed ? (void)(expression) : (void)0)
#define EITHER(faulty, corrected) (fixed ? (void)(corrected) : (void)(faulty))

#define LOAD(object) ((void)*(volatile __typeof__(object) *)&(object))
#define STORE(object, value) ((void)(*(volatile __typeof__(object) *)&(object) = (value)))

/* Symmetric, and zero at the start. */
extern int x, y, flag, other_flag, data[64];
extern uint64_t signal_word;
extern long lock, other_lock;

static inline void raise_flag(int pe) { shmem_int_atomic_set(&flag, 1, pe); }
static inline void await_flag(void) { shmem_int_wait_until(&flag, SHMEM_CMP_EQ, 1); }

static inline shmem_ctx_t new_context(long options)
{
    shmem_ctx_t ctx;
    shmem_ctx_create(options, &ctx);
    return ctx;
}

static inline shmem_team_t new_team(int start, int stride, int size)
{
    shmem_team_t team;
    shmem_team_split_strided(SHMEM_TEAM_WORLD, start, stride, size, NULL, 0, &team);
    return team;
}

static inline shmemx_stream_t new_stream(void)
{
    shmemx_stream_t stream;
    shmemx_stream_create(&stream);
    return stream;
}
