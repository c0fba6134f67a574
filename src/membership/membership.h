/* A PE's membership of an instance whose errors are returned. It hears which PEs are lost, also
 * when the hub is gone, and finds this PE's place among the survivors. A thread of its own answers
 * the others while the program is busy. protocol.h says why only one group can go on. */
#pragma once

#include "membership/protocol.h"

struct membership;

struct membership_plan {
    const struct bootstrap_plan *bootstrap;
    const char *launcher; /* the address of oshrun's hub; empty if there is none */
    const int *machines;  /* by PE: the first PE of its machine */
    union ip_address own_address;
    /* Runs on the thread, for each PE that has ended or that `is_cut_off`. */
    void (*lost)(void *user, int pe, bool is_cut_off);
    void *user;
};

/* Collective. After an error the caller still closes. */
int membership_open(struct membership **membership, struct bootstrap *bootstrap,
                    const struct membership_plan *plan);

/* Tells the others that this PE takes no further part. Afterwards it hears of no loss, and can get
 * no placement. */
void membership_leave(struct membership *membership);

/* This leaves too. The membership may be NULL. */
void membership_close(struct membership *membership);

/* How the instance reaches others, with its timeouts, for the start of the next one. */
struct bootstrap_plan membership_template(const struct membership *membership);

/* Notes a PE to which data does not get through, so that the next instance will not have both. */
void membership_note_unreachable(struct membership *membership, int pe);

/* Offers this PE with the contact of a new handle, and waits for its place. Calling it again says
 * that the start with the last placement is certain to have failed. `is_cancelled` is set if the
 * start cannot succeed any more. Returns 0, or -errno with an error text. */
int membership_await_placement(struct membership *membership, const struct contact *contact,
                               bool wants_spares, struct pe_assignment *placement,
                               const _Atomic bool **is_cancelled);

/* Says how the start with the last placement has ended, if no other is to follow. Without this, the
 * others must assume that it may have succeeded. */
void membership_conclude(struct membership *membership, bool has_started);
