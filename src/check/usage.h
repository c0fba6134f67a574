/* The rules on who may use a context, a queue pair, a lock or a handle, and when. */
#pragma once

#include "check/checked_context.h"

void usage_open(struct checker *checker);
void usage_close(struct checker *checker);

/* Around each call on a context. */
void usage_enter(struct checked_context *context, unsigned site);
void usage_leave(struct checked_context *context);

/* The context's lock is held for these two. */
void usage_issue(struct checked_context *context, const struct rma_op *op);
void usage_complete(struct checked_context *context, int pe, unsigned site);

/* The thread has read a flag or taken a lock, so another may have handed it a context. */
void usage_note_sync(void);

/* A queue pair serves one block at a time, and a kernel must finish its work on it. */
void usage_name_qp(struct checked_context *context, bool is_udma, int index);
void usage_end_kernel(struct checker *checker, uint64_t launch);

/* Reports it if the chip that the program is meant for lacks the feature. */
enum feature { FEATURE_UDMA, FEATURE_SDMA_PUT, FEATURE_CCU };
void usage_need(struct checker *checker, enum feature feature, unsigned site);

/* Ends the job if this thread holds the lock. */
void usage_want_lock(struct checker *checker, uint64_t symaddr, unsigned site);
void usage_take_lock(struct checker *checker, uint64_t symaddr, unsigned site);
void usage_drop_lock(struct checker *checker, uint64_t symaddr);

/* Reports the locks that are still held. */
void usage_finalize(struct checker *checker);

/* Frees a context's or team's record some time later, so that its address stays recognisable. */
void usage_retire(struct checker *checker, void *record, const char *kind, unsigned site);

/* Ends the job if the handle was retired. */
void usage_check_handle(struct checker *checker, const void *handle, const char *call);
