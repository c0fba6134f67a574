/* The result of a function that moves an operation on without waiting. A negative one is an errno,
 * with which the instance has failed. */
#pragma once

enum advance {
    ADVANCE_DONE = 0,
    ADVANCE_WAITING, /* nothing could be done */
    ADVANCE_MOVED,   /* something was done, and more remains */
};
