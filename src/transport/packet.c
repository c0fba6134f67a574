#include "transport/packet.h"

#include "base/atomic.h"
#include "transport/wire.h"

#include <string.h>

size_t record_data_bytes(const struct record *record)
{
    switch (record->kind) {
    case RECORD_GET:
    case RECORD_FLUSH: return 0;
    case RECORD_ATOMIC:
    case RECORD_FETCH: return (record->op == ATOMIC_COMPARE_SWAP ? 2 : 1) * sizeof(uint64_t);
    default: return record->size;
    }
}

static bool record_is_sound(const struct record *record)
{
    if (record->kind == RECORD_ATOMIC || record->kind == RECORD_FETCH)
        return record->op < ATOMIC_KINDS && (record->size == 4 || record->size == 8) &&
               record->symaddr % record->size == 0;
    return record->kind > RECORD_BATCH && record->kind <= RECORD_LETTER &&
           record->size <= WIRE_BODY_MAX;
}

bool packet_parse(const struct record *first, const char *body, size_t bytes,
                  record_handler *handle, void *user)
{
    if (first->kind != RECORD_BATCH)
        return record_is_sound(first) && record_data_bytes(first) == bytes &&
               handle(user, first, body);
    while (bytes) {
        struct record record;
        if (bytes < sizeof record)
            return false;
        memcpy(&record, body, sizeof record);
        size_t length = sizeof record + record_padded(record_data_bytes(&record));
        if (!record_is_sound(&record) || length > bytes ||
            !handle(user, &record, body + sizeof record))
            return false;
        body += length;
        bytes -= length;
    }
    return true;
}
