/* Where the core meets the checker. A call that the checker must see begins with
 *
 *     if (inspecting())
 *         return inspect_...(...);
 *
 * which tells the checker, and makes the same call again while inspecting() is false. What the
 * library does on its own behalf within that call is thus not taken for the program's. */
#pragma once

#include "check/checker.h"
#include "core/block.h"
#include "core/rma.h"
#include "core/wait_until.h"

/* Set for good once any instance checks or traces. */
extern _Atomic bool inspect_on __attribute__((visibility("hidden")));
extern THREAD_LOCAL bool inspect_inside;

ALWAYS_INLINE bool inspecting(void)
{
    return UNLIKELY(atomic_load_explicit(&inspect_on, memory_order_relaxed)) && !inspect_inside;
}

#define INSPECTION __attribute__((cold))

void inspect_enable(void);

/* One call of the program's, from inspect_begin() to inspect_end(). */
struct inspection {
    struct checker *checker;
    const char *call;
    unsigned site;
    int64_t start;
};

struct inspection inspect_begin(const struct instance *instance, const char *call);
void inspect_end(const struct inspection *inspection, const char *category);

/* ---- Contexts (inspect_context.c) ---- */

INSPECTION void inspect_transfer(struct context *context, bool is_get, void *dest,
                                 const void *source, size_t bytes, int pe, unsigned flags,
                                 const char *call);
INSPECTION void inspect_strided(struct context *context, bool is_get, void *dest,
                                const void *source, const struct strides *shape, int pe,
                                const char *call);
INSPECTION void inspect_put_signal(struct context *context, void *dest, const void *source,
                                   size_t bytes, const struct signal *signal, int pe,
                                   unsigned flags, const char *call);
INSPECTION void inspect_atomic(struct context *context, const void *word,
                               const struct atomic_op *op, void *fetched, int pe, unsigned flags,
                               const char *call);
INSPECTION void inspect_fence(struct context *context, const char *call);
INSPECTION void inspect_quiet(struct context *context, int pe, const char *call);

/* These only tell the checker, and the caller goes on. */
INSPECTION void inspect_notify(struct context *context, const void *notify, const char *call);
INSPECTION void inspect_empty_submit(struct context *context);
void inspect_context_open(struct context *context, bool shared_domain);
void inspect_context_close(struct context *context);
void inspect_qp(struct context *context, bool is_udma, int index);
INSPECTION void inspect_ccu(const char *call);

/* ---- Handles and memory ---- */

/* Frees the record of a context or team. */
void inspect_retire(const struct instance *instance, void *record, const char *kind,
                    const char *call);

/* Ends the job if the context or team has been destroyed. */
INSPECTION void inspect_handle(const void *handle, const char *call);

/* Either block may be NULL. */
void inspect_heap(const struct instance *instance, const void *freed, const void *allocated,
                  size_t bytes, const char *call);

/* The host copies within its own memory. */
INSPECTION void inspect_copy(void *dest, const void *source, size_t bytes, const char *call);

/* ---- Waits and locks ---- */

INSPECTION void inspect_watch_begin(const struct instance *instance,
                                    const struct wait_until *until);
INSPECTION void inspect_watch_end(const struct instance *instance, const struct wait_until *until);

/* A word with this value meets the watch's condition. Returns false if that does not count. */
INSPECTION bool inspect_watch_met(const struct wait_until *until, const void *word, uint64_t value);

enum lock_call { LOCK_SET, LOCK_TRY, LOCK_CLEAR };

/* Returns what lock_try() would. */
INSPECTION bool inspect_lock(enum lock_call what, long *word, const char *call);

/* ---- Threads and kernels ---- */

/* What comes before a release is ordered before what follows a later acquire. */
INSPECTION void inspect_release(const void *object);
INSPECTION void inspect_acquire(const void *object);
INSPECTION void inspect_block_sync(const char *call);

/* What a kernel's blocks have in common. */
struct inspected_kernel {
    uint64_t launch;
    unsigned launcher;
    uintptr_t origin;
};

/* Where the program launches a kernel; for `origin`. */
INSPECTION uintptr_t inspect_origin(void);
INSPECTION void inspect_kernel_begin(struct inspected_kernel *kernel);
INSPECTION void inspect_kernel_end(const struct instance *instance,
                                   const struct inspected_kernel *kernel);
INSPECTION void inspect_block(const struct inspected_kernel *kernel, void (*run)(void *),
                              void *arguments, const char *call);

/* ---- Messages ---- */

/* " at file.c:12" for the PE's latest collective call, or nothing. */
void inspect_meeting_line(int pe, char *text, size_t room);

/* Names the buffers of a collective, if it has any. */
void inspect_buffers_text(uint64_t dest, uint64_t source, char *text, size_t room);

/* Appends the line of the program's present call to a fatal error. */
void inspect_add_line(const char *call, char *text, size_t room);
