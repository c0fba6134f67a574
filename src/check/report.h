/* Reports of faults. The program goes on after one, and its status is nonzero in the end. */
#pragma once

#include "check/site.h"

size_t report_control_bytes(int count);
void report_open(struct checker *checker);

/* True for the first on this machine to ask about a kind of fault at these sites, in either order.
 * It must then print the report. */
bool report_claim(struct checker *checker, const char *kind, unsigned site, unsigned other);

/* Prints "PE 0: CALL: TEXT" and the line, once for each site and format. */
void report_fault(struct checker *checker, unsigned site, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* True if some report has named the site. */
bool report_has_named(const struct checker *checker, unsigned site);

/* `status`, or a failure if that is 0 and a PE of this machine has made a report. */
int report_status(const struct checker *checker, int status);

/* Where each PE made its latest collective call, for the other side of a mismatch. */
void report_note_meeting(struct checker *checker, unsigned site);
unsigned report_meeting_of(const struct checker *checker, int pe);
