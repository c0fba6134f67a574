/* Lines and variables from a program's files, through libdw and libelf. */
#include "check/source.h"

#include "base/plugin.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Files stay open for the life of the process. */
struct binary {
    struct binary *next;
    Elf *elf;
    Dwarf *dwarf;
    struct variable *variables; /* by address */
    size_t variable_count;
    char path[];
};

static struct binary *binaries;

static int by_address(const void *left, const void *right)
{
    const struct variable *a = left, *b = right;
    return a->address + a->bytes <= b->address ? -1 : b->address + b->bytes <= a->address;
}

static void read_variables(struct binary *binary)
{
    GElf_Shdr header;
    Elf_Scn *section = NULL;
    while ((section = elf_nextscn(binary->elf, section)))
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB)
            break;
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    if (!data || !(binary->variables =
                       calloc(header.sh_size / sizeof(GElf_Sym) + 1, sizeof *binary->variables)))
        return;
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(data, i, &symbol); i++)
        if (GELF_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_size)
            binary->variables[binary->variable_count++] =
                (struct variable){symbol.st_value, symbol.st_size,
                                  elf_strptr(binary->elf, header.sh_link, symbol.st_name)};
    qsort(binary->variables, binary->variable_count, sizeof *binary->variables, by_address);
}

static struct binary *binary_open(const char *path)
{
    struct binary *binary = binaries;
    while (binary && strcmp(binary->path, path) != 0)
        binary = binary->next;
    if (binary || !(binary = calloc(1, sizeof *binary + strlen(path) + 1)))
        return binary;
    memcpy(binary->path, path, strlen(path) + 1);
    binary->next = binaries;
    binaries = binary;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return binary;
    elf_version(EV_CURRENT);
    if ((binary->elf = elf_begin(file, ELF_C_READ_MMAP, NULL))) {
        elf_cntl(binary->elf, ELF_C_FDREAD);
        read_variables(binary);
    }
    close(file);
    return binary;
}

static const struct variable *find_variable(const char *path, uintptr_t address)
{
    const struct binary *binary = binary_open(path);
    if (!binary || !binary->variables)
        return NULL;
    return bsearch(&(struct variable){address, 1, NULL}, binary->variables, binary->variable_count,
                   sizeof *binary->variables, by_address);
}

/* clang writes no index of addresses, so we ask each unit. */
static bool find_unit(struct binary *binary, uintptr_t address, Dwarf_Die *unit)
{
    if (binary->elf && !binary->dwarf)
        binary->dwarf = dwarf_begin_elf(binary->elf, DWARF_C_READ, NULL);
    Dwarf_CU *at = NULL;
    while (binary->dwarf && !dwarf_get_units(binary->dwarf, at, &at, NULL, NULL, unit, NULL))
        if (dwarf_haspc(unit, address) > 0)
            return true;
    return false;
}

static bool is_our_header(const char *file)
{
    const char *name = basename(file);
    return strstr(file, "include/isomem/") || !strncmp(name, "aclshmem.h", strlen("aclshmem.h")) ||
           !strcmp(name, "ccu.h") || !strcmp(name, "ccu.hpp");
}

struct source_line {
    const char *file;
    Dwarf_Word line;
};

/* Goes down the scopes that hold the address, and keeps the last call from outside our headers. */
static bool find_inlined(Dwarf_Die *scope, uintptr_t address, Dwarf_Files *files,
                         struct source_line *position)
{
    Dwarf_Die child;
    for (int end = dwarf_child(scope, &child); !end; end = dwarf_siblingof(&child, &child)) {
        bool holds = dwarf_haspc(&child, address) > 0;
        Dwarf_Attribute attribute;
        Dwarf_Word index, line;
        if (holds && !dwarf_formudata(dwarf_attr(&child, DW_AT_call_file, &attribute), &index) &&
            !dwarf_formudata(dwarf_attr(&child, DW_AT_call_line, &attribute), &line)) {
            const char *file = dwarf_filesrc(files, index, NULL, NULL);
            if (file && !is_our_header(file))
                *position = (struct source_line){file, line};
        }
        /* A function may be defined inside another, or inside a namespace. */
        if (find_inlined(&child, address, files, position) || holds)
            return true;
    }
    return false;
}

static bool find_line(const char *path, uintptr_t address, char *text, size_t room)
{
    struct binary *binary = binary_open(path);
    Dwarf_Die unit;
    Dwarf_Line *row;
    int line;
    if (!binary || !find_unit(binary, address, &unit) ||
        !(row = dwarf_getsrc_die(&unit, address)) || dwarf_lineno(row, &line))
        return false;
    struct source_line position = {dwarf_linesrc(row, NULL, NULL), (Dwarf_Word)line};
    Dwarf_Files *files;
    if (!position.file)
        return false;
    if (is_our_header(position.file) && !dwarf_getsrcfiles(&unit, &files, NULL))
        find_inlined(&unit, address, files, &position);

    /* As the compiler was given it. */
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
    size_t length = folder ? strlen(folder) : 0;
    if (length && !strncmp(position.file, folder, length) && position.file[length] == '/')
        position.file += length + 1;
    if (position.line)
        snprintf(text, room, "%s:%lu", position.file, position.line);
    else
        snprintf(text, room, "%s+%#lx (merged lines; compile with -O0)", position.file, address);
    return true;
}

static const struct source_operations operations = {find_line, find_variable};
PLUGIN_DEFINE(&operations);
