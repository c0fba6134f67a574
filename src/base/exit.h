/* Ending this process. One thread ends it: the first to claim that. */
#pragma once

#include "base/platform.h"

#include <pthread.h>
#include <sys/types.h>

/* True if this thread is the one that ends the process, from now on or already. */
bool exit_claim(void);

/* Says that this thread is in exit(), and may be in a handler that a second call would cut short.
 * Returns false if another has said so first. */
bool exit_note_begun(void);

/* True for the first thread that offers to call exit(), which must then see to it that
 * exit_unless_another_does() is called. */
bool exit_volunteer(void);

/* After a request, a thread whose exit has begun counts as the claimant in the first, and a
 * volunteer too in the second. */
bool exit_is_claimed(void);
bool exit_is_seen_to(void);

/* The claimant, or else the thread whose exit has begun, or else 0. */
pthread_t exit_thread(void);

/* The id of the thread that is known to run the exit handlers, or 0. */
pid_t exit_handlers_thread(void);

/* Asks that the next thread of the program to reach exit_obey() call exit(). */
void exit_request(int status);
bool exit_is_requested(void);
int exit_requested_status(void);

/* Calls exit(), or gives way to another thread that is in it. */
_Noreturn void exit_unless_another_does(int status, bool is_in_exit);

/* For the thread that ends the process: gives a second to any other that has called exit() since a
 * request, and taken one of the handlers. */
void exit_await_latecomer(void);

/* For a thread that is not the one to end the process. It stops, and ends if an exit handler joins
 * it. It exits in the claimant's place if glibc lets no other thread do so. */
_Noreturn void exit_give_way(bool is_in_exit);

/* One turn of a thread that has given way. */
void exit_stay_stopped(int64_t span);

/* Cuts short a handler that no thread can wake. Threads that wait for the exit keep calling it. */
void exit_break_deadlock(void);

/* For a thread that finds the job ended. It returns only in the thread that ends the process, whose
 * exit handlers may still call us. Any other would go on with results that never came. */
void exit_obey(void);

/* exit_obey() after a request. Returns true in the exit handlers then, which should free nothing
 * that other threads may still use, and wait for none of ours. */
static inline bool exit_runs_handlers(void)
{
    if (!exit_is_requested())
        return false;
    exit_obey();
    return true;
}

/* exit_obey() for a caller that knows that this thread is not in exit(), or must not ask. */
void exit_obey_blindly(void);

/* After exit_request(), for a program that makes no call: has one of its threads obey, wherever
 * that is, unless it is in exit(). Returns true once a thread is exiting, and false when all
 * have blocked signals for 2 s. */
bool exit_interrupt_program(void);

/* For a volunteer: asks a thread whether it is in exit(). One that is not gives way. One that
 * blocks signals is taken to be. */
bool exit_confirm(pid_t thread);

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
