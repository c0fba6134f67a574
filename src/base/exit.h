/* Ending this process. One thread ends it: the first to claim that. */
#pragma once

#include "base/platform.h"

#include <pthread.h>
#include <sys/types.h>

/* True if this thread is the one that ends the process, from now on or already. */
bool exit_claim(void);

/* After a request, a thread that has found itself in exit() counts as the claimant in these two.
 * The second gives 0 if there is none. */
bool exit_is_claimed(void);
pthread_t exit_thread(void);

/* Says, after a request, that this thread is in exit(). It may be in a handler that a second call
 * would cut short. */
void exit_note_begun(void);

/* Asks that the next thread of the program to reach exit_obey() call exit(). */
void exit_request(int status);

/* exit(), once no other thread is in it, or the one that is seems stuck. */
_Noreturn void exit_as_claimant(int status);

/* For the claimant, once the program's handlers have run: waits likewise for any thread that has
 * called exit() meanwhile, and taken one of them. */
void exit_await_latecomers(void);

/* For a thread whose claim has failed. It stops, or exits in the claimant's place if glibc lets no
 * other thread do so. */
_Noreturn void exit_give_way(bool is_in_exit);

/* For a thread that finds the job ended. It returns only in the thread that ends the process, whose
 * exit handlers may still call us. Any other would go on with results that never came. */
void exit_obey(void);

/* The same for a caller that knows that this thread is not in exit(), or must not ask. */
void exit_obey_blindly(void);

/* After exit_request(), for a program that makes no call: has one of its threads obey, wherever
 * that is, unless it is in exit(). Returns true once a thread is exiting, and false when all
 * have blocked signals for 2 s. */
bool exit_interrupt_program(int status);

/* Has a thread that is stuck in an exit handler give way. */
void exit_interrupt_handler(pid_t thread);

/* Writes out the C streams and C++'s standard ones, without waiting for a thread that holds one. */
void exit_flush(void);

/* True if the thread that ends the process is writing a C stream whose pipe or socket is full. */
bool exit_awaits_reader(void);

/* For the thread that ends the process: from now on, a signal calls `handler` on it after every
 * `span`, or never if that is 0. This needs neither a thread nor malloc(). It does nothing on a
 * small signal stack. */
void exit_alarm(int64_t span, void (*handler)(void));

/* Runs `step`, and abandons it if it sleeps on a lock for long. Returns true in that case. Where
 * there are no timers, it does nothing. */
bool exit_step_blocks(void (*step)(void *), void *argument);

/* Flushes and leaves. Exit handlers do not run, since other threads may still use what they free.
 */
_Noreturn void exit_now(int status);

/* Comes once before any look at a stack. */
void exit_prepare(void);

/* Returns the id of another thread that seems to be in exit(), or 0. It needs no malloc(). */
pid_t exit_search(pid_t passed_over);

/* False if a stack may look so for another reason. */
bool exit_search_is_sure(void);

/* Says that a child of vfork() has called exit() on its parent's stack. */
void exit_note_vforked_child(void);

/* True if the thread is known not to wait for another thread. */
bool exit_thread_is_busy(pid_t thread);

/* True if one of these words is a return address in exit(). */
bool exit_returns_to_any(const uintptr_t *words, size_t count);

/* True if this thread is in exit(). */
bool exit_is_under_way(void);

/* True in a signal handler. */
bool exit_is_in_handler(void);

/* True in a signal handler that has interrupted the library, whose locks may then be held for good.
 * A program with the static library cannot tell its own code from ours, so any handler counts. */
bool exit_interrupts_library(void);

/* For a forked child. */
void exit_forget(void);
void exit_forget_alarm(void);
