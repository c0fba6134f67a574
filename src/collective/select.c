/* Which algorithm a collective takes. The choice rests only on what all members know alike. */
#include "collective/algorithms/algorithms.h"

#define ANY SIZE_MAX
#define WHOLE (BARRIER | BROADCAST | GATHER | ALLGATHER | REDUCE | ALLREDUCE)
#define BOTH_WAYS (ALLGATHER | ALLTOALL | ALLREDUCE | REDUCE_SCATTER)
#define ALL UINT_MAX
#define SMALL SHORTCUT_SMALL
#define PAIR SHORTCUT_PAIR

enum placement {
    ONE_MACHINE = 1,
    APART = 2,  /* each member is alone on its machine */
    SHARED = 4, /* several machines, of which some have several members */
    SEVERAL = APART | SHARED,
    ANYWHERE = ONE_MACHINE | SEVERAL,
};

/* The first row that fits is taken. A part is what one member has for another, and the total is a
 * part for each member; for an alltoall across machines, it is what one leader would handle. */
static const struct selection_row {
    unsigned patterns;
    enum placement placements;
    size_t members_most, part_most, total_most;
    const struct algorithm *algorithm;
    unsigned shortcut; /* a test may leave the row out with this */
} rows[] = {
    /* clang-format off */
    /* Patterns                           Placement    Members Part                Total */
    {WHOLE,                               ONE_MACHINE, ANY,    STAGING_BYTES,      ANY,           &algorithm_staged,    SMALL},
    {SCATTER | ALLTOALL | REDUCE_SCATTER, ONE_MACHINE, ANY,    ANY,                STAGING_BYTES, &algorithm_staged,    SMALL},
    {BOTH_WAYS,                           ONE_MACHINE, 2,      PAIR_STAGING_BYTES, ANY,           &algorithm_staged,    SMALL | PAIR},
    {WHOLE | SCATTER,                     ONE_MACHINE, 2,      16 * KIB,           ANY,           &algorithm_staged,    SMALL | PAIR},
    {INSCAN | EXSCAN,                     ANYWHERE,    ANY,    ANY,                ANY,           &algorithm_doubling,  0},
    {ALLREDUCE,                           ANYWHERE,    2,      256 * KIB,          ANY,           &algorithm_pairwise,  PAIR},
    {ALL & ~ALLREDUCE,                    ANYWHERE,    2,      ANY,                ANY,           &algorithm_pairwise,  PAIR},
    {WHOLE & ~DEST_HAS_PARTS,             SEVERAL,     ANY,    8 * KIB,            ANY,           &algorithm_butterfly, SMALL},
    {GATHER | SCATTER | REDUCE_SCATTER,   SEVERAL,     ANY,    KIB,                256 * KIB,     &algorithm_butterfly, SMALL},
    {ALLGATHER,                           SEVERAL,     ANY,    KIB,                4 * MIB,       &algorithm_butterfly, SMALL},
    {ALLTOALL,                            SEVERAL,     ANY,    512,                4 * MIB,       &algorithm_transpose, SMALL},
    {BROADCAST,                           ONE_MACHINE, 8,      ANY,                ANY,           &algorithm_pairwise,  PAIR},
    {BROADCAST | REDUCE | ALLREDUCE,      ANYWHERE,    ANY,    ANY,                ANY,           &algorithm_halving,   0},
    {ALLGATHER | REDUCE_SCATTER,          SHARED,      ANY,    ANY,                ANY,           &algorithm_relay,     0},
    {ALL,                                 ANYWHERE,    ANY,    ANY,                ANY,           &algorithm_pairwise,  0},
    /* clang-format on */
};

const struct algorithm *algorithm_choose(const struct operation *operation)
{
    if (UNLIKELY(operation->algorithm))
        return operation->algorithm;
    const struct team *team = operation->team;
    const struct machines *machines = team->machines;
    enum pattern pattern = operation->exchange.pattern;
    enum placement placement = machines->count == 1  ? ONE_MACHINE
                               : machines->most == 1 ? APART
                                                     : SHARED;
    size_t part = exchange_widest(&operation->exchange), parts = (size_t)team->size;
    if (UNLIKELY(pattern == ALLTOALL && placement == SHARED))
        parts = (size_t)machines->count * (size_t)machines->most * (size_t)machines->most;
    size_t total = size_multiply(part, parts);
    const struct selection_row *row = rows;
    while (!(row->patterns & pattern) || !(row->placements & placement) || part > row->part_most ||
           total > row->total_most || (size_t)team->size > row->members_most ||
           row->shortcut & team->instance->settings.flipped)
        row++;
    return row->algorithm;
}
