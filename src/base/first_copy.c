#include "base/first_copy.h"

#include <link.h>
#include <stdint.h>
#include <string.h>

__attribute__((used, visibility("hidden"))) bool first_copy_is_ours;

/* Every copy carries this ELF note, which the loader shows even where symbols are hidden. After its
 * header comes the distance to the copy's flag. */
#define HEADER_BYTES 20
__asm__(".pushsection .note.isomem, \"a\", %note\n"
        ".balign 4\n"
        ".globl first_copy_note\n"
        ".hidden first_copy_note\n"
        "first_copy_note: .long 7, 4, 1\n"
        ".asciz \"isomem\"\n"
        ".balign 4\n"
        ".long first_copy_is_ours - first_copy_note\n"
        ".popsection");
extern const char first_copy_note[] __attribute__((visibility("hidden")));

static const char *note_of(const struct dl_phdr_info *object)
{
    const char *note = NULL;
    const ElfW(Phdr) *end = object->dlpi_phdr + object->dlpi_phnum;
    for (const ElfW(Phdr) *header = object->dlpi_phdr; header < end && !note; header++)
        if (header->p_type == PT_NOTE)
            note = memmem((const void *)(object->dlpi_addr + header->p_vaddr), header->p_memsz,
                          first_copy_note, HEADER_BYTES);
    return note;
}

/* The first object that the loader lists is the executable. */
static int has_earlier_copy(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    int *seen = argument;
    bool is_executable = !(*seen)++;
    const char *note = note_of(object);
    if (!note || note == first_copy_note)
        return false;
    int32_t distance;
    memcpy(&distance, note + HEADER_BYTES, sizeof distance);
    return is_executable || *(const bool *)((uintptr_t)note + (uintptr_t)(intptr_t)distance);
}

bool first_copy_claim(void)
{
    first_copy_is_ours = !dl_iterate_phdr(has_earlier_copy, &(int){0});
    return first_copy_is_ours;
}
