#include "transport/packet.h"

#include "transport/wire.h"

#include <string.h>

static bool record_is_sound(const struct packet_record *record)
{
    if (record->kind == PACKET_ATOMIC || record->kind == PACKET_FETCH)
        return record->op < ATOMIC_KINDS && (record->size == 4 || record->size == 8) &&
               record->symaddr % record->size == 0;
    return record->kind > PACKET_BATCH && record->kind <= PACKET_REPLY &&
           record->size <= WIRE_BODY_MAX;
}

bool packet_parse(const struct packet_record *first, const char *body, size_t bytes,
                  packet_handler *handle, void *user)
{
    if (first->kind != PACKET_BATCH)
        return record_is_sound(first) && packet_data_bytes(first) == bytes &&
               handle(user, first, body);
    while (bytes) {
        struct packet_record record;
        if (bytes < sizeof record)
            return false;
        memcpy(&record, body, sizeof record);
        size_t length = sizeof record + packet_padded(packet_data_bytes(&record));
        if (!record_is_sound(&record) || length > bytes ||
            !handle(user, &record, body + sizeof record))
            return false;
        body += length;
        bytes -= length;
    }
    return true;
}
