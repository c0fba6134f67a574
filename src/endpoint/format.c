#include "endpoint/format.h"

#include "base/error.h"
#include "base/hash.h"

#include <isomem/endpoint.h>
#include <string.h>

struct format {
    const char *name, *noun;
    size_t bytes;
};

static const struct format ADDRESS = {"isoadr", "address", sizeof(struct endpoint_address)};
static const struct format DESCRIPTOR = {"isoreg", "descriptor", sizeof(struct descriptor)};

static uint64_t checksum_of(const struct format *format, const void *record)
{
    return hash_add(0, (const char *)record + sizeof(struct stamp),
                    format->bytes - sizeof(struct stamp));
}

static void stamp_record(const struct format *format, void *record)
{
    struct stamp stamp = {.version = FORMAT_VERSION, .checksum = checksum_of(format, record)};
    memcpy(stamp.name, format->name, sizeof stamp.name);
    memcpy(record, &stamp, sizeof stamp);
}

void endpoint_address_stamp(struct endpoint_address *address) { stamp_record(&ADDRESS, address); }
void descriptor_stamp(struct descriptor *descriptor) { stamp_record(&DESCRIPTOR, descriptor); }

static int parse(const struct format *format, const void *data, size_t bytes, void *record)
{
    const struct format *other = format == &ADDRESS ? &DESCRIPTOR : &ADDRESS;
    struct stamp stamp;
    if (!data)
        return error_set(EINVAL, "the %s is a null pointer", format->noun);
    if (bytes >= sizeof stamp) {
        memcpy(&stamp, data, sizeof stamp);
        if (!memcmp(stamp.name, other->name, sizeof stamp.name))
            return error_set(EINVAL, "the %s was given in place of the %s", other->noun,
                             format->noun);
        if (memcmp(stamp.name, format->name, sizeof stamp.name) != 0)
            return error_set(EINVAL, "these bytes are no %s of isomem's; pass them on unchanged",
                             format->noun);
        if (stamp.version != FORMAT_VERSION)
            return error_set(EINVAL,
                             "the %s has version %d, and this library reads version %d; use the "
                             "same release of isomem on both sides",
                             format->noun, stamp.version, FORMAT_VERSION);
    }
    if (bytes < sizeof stamp || bytes != format->bytes)
        return error_set(EINVAL, "the %s is %s: it has %zu bytes in place of %zu", format->noun,
                         bytes < format->bytes ? "cut short" : "too long", bytes, format->bytes);
    if (stamp.checksum != checksum_of(format, data))
        return error_set(EINVAL, "the %s is damaged; pass it on as bytes, and not as text",
                         format->noun);
    memcpy(record, data, bytes);
    return 0;
}

int endpoint_address_parse(const void *data, size_t bytes, struct endpoint_address *address)
{
    int status = parse(&ADDRESS, data, bytes, address);
    if (status)
        return status;
    int family = address->link.socket.any.sa_family;
    if (family && family != AF_INET && family != AF_INET6)
        return error_set(EINVAL, "the address is damaged: %d is no family of IP", family);
    return 0;
}

int descriptor_parse(const void *data, size_t bytes, struct descriptor *descriptor)
{
    int status = parse(&DESCRIPTOR, data, bytes, descriptor);
    if (status)
        return status;
    if (descriptor->flags & ~(uint32_t)(SHMEMX_REGION_WRITABLE | REGION_ON_GPU) ||
        descriptor->bytes > UINT64_MAX - descriptor->start)
        return error_set(EINVAL, "the descriptor is damaged: its flags or size are out of range");
    return 0;
}
