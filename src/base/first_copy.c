#include "base/first_copy.h"

#include <link.h>
#include <stdint.h>
#include <string.h>

/* Every copy carries this ELF note, which the loader shows even where symbols are hidden. */
#define NOTE_BYTES 20
__asm__(".pushsection .note.isomem, \"a\", %note\n"
        ".balign 4\n"
        ".globl first_copy_note\n"
        ".hidden first_copy_note\n"
        "first_copy_note: .long 7, 0, 1\n"
        ".asciz \"isomem\"\n"
        ".balign 4\n"
        ".popsection");
extern const char first_copy_note[NOTE_BYTES] __attribute__((visibility("hidden")));

static int find_note(struct dl_phdr_info *object, size_t size, void *result)
{
    (void)size;
    const void **found = result;
    const ElfW(Phdr) *end = object->dlpi_phdr + object->dlpi_phnum;
    for (const ElfW(Phdr) *header = object->dlpi_phdr; header < end && !*found; header++)
        if (header->p_type == PT_NOTE)
            *found = memmem((const void *)(object->dlpi_addr + header->p_vaddr), header->p_memsz,
                            first_copy_note, NOTE_BYTES);
    return *found != NULL;
}

bool first_copy_is_ours(void)
{
    const void *found = NULL;
    dl_iterate_phdr(find_note, &found);
    return !found || found == first_copy_note;
}
