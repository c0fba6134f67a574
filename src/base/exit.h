/* Ending this process. One thread ends it: the first to claim that. */
#pragma once

#include "base/platform.h"

/* True if this thread is the one that ends the process, from now on or already. */
bool exit_claim(void);
bool exit_is_claimed(void);

/* Says that this thread has entered exit(), and may be in a handler that a second call would cut
 * short. */
void exit_note_begun(void);

/* Asks that the next thread of the program to reach exit_obey() call exit(). An exit that has begun
 * already then counts as claimed, and gets a second before any thread obeys. */
void exit_request(int status);

/* For the claimant, after a request: gives another thread whose exit has begun that second too. */
void exit_await_begun(void);

/* For a thread that finds the job ended. It returns only in the thread that ends the process, whose
 * exit handlers may still call us. Any other would go on with results that never came. */
void exit_obey(void);

/* The same for a caller that knows that this thread is not in exit(), or must not ask. */
void exit_obey_blindly(void);

/* After exit_request(), for a program that makes no call: has one of its threads obey, wherever
 * that is, unless it is in exit(). Returns once the exit counts as claimed, or when all have
 * blocked signals for 2 s. */
void exit_interrupt_program(int status);

/* Writes out the C streams and C++'s standard ones, without waiting for a thread that holds one. */
void exit_flush(void);

/* True if the thread that ends the process is writing a C stream whose pipe or socket is full. */
bool exit_awaits_reader(void);

/* For the thread that ends the process: from now on, a signal calls `handler` on it after every
 * `span`, or never if that is 0. This needs neither a thread nor malloc(). It does nothing on a
 * small signal stack. */
void exit_alarm(int64_t span, void (*handler)(void));

/* Flushes and leaves. Exit handlers do not run, since other threads may still use what they free.
 */
_Noreturn void exit_now(int status);

/* Comes once before the next two calls. */
void exit_prepare(void);

/* For a thread-local destructor: true if exit() runs it, and false if only the thread ends. */
bool exit_ends_thread(void);

/* True if this thread is in exit(). */
bool exit_is_under_way(void);

/* True in a signal handler. */
bool exit_is_in_handler(void);

/* True in a signal handler that has interrupted the library, whose locks may then be held for good.
 * A program with the static library cannot tell its own code from ours, so any handler counts. */
bool exit_interrupts_library(void);

/* True if the signal whose handler got this `context` has ended a sleep in a system call. */
bool exit_signal_woke_thread(const void *context);

/* For a forked child. */
void exit_forget(void);
