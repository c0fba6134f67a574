/* Reads a list of edges: SNAP's text, or Matrix Market's coordinates. */
#include "graph.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SEPARATORS " \t,;|\"\r\n"
#define LINE_MOST 65536

struct reader {
    struct edge_list *list;
    const char *path;
    size_t line, room;
    bool is_matrix, has_size, has_titles;
    uint64_t size[3]; /* of a matrix: rows, columns and entries */
};

__attribute__((format(printf, 2, 3))) static bool fail(struct reader *reader, const char *format,
                                                       ...)
{
    char *text = reader->list->error;
    int used = reader->line ? sprintf(text, "%.200s, line %zu: ", reader->path, reader->line)
                            : sprintf(text, "%.200s: ", reader->path);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, sizeof reader->list->error - used, format, arguments);
    va_end(arguments);
    return false;
}

/* NumPy saves whole numbers as 1.000000000000000000e+00 unless it is told otherwise. */
static bool parse_number(char **text, uint64_t *number)
{
    const char *start = *text;
    errno = 0;
    *number = strtoull(start, text, 10);
    if (!**text || !strchr(".eE", **text))
        return !errno;
    double value = strtod(start, text);
    return value < 0x1p53 && (double)(*number = (uint64_t)value) == value;
}

/* Further columns, such as a weight or a time, are ignored. */
static bool parse_numbers(char *text, uint64_t *numbers, int count)
{
    for (int i = 0; i < count; i++) {
        text += strspn(text, SEPARATORS);
        if (!isdigit((unsigned char)*text) || !parse_number(&text, &numbers[i]) ||
            !strchr(SEPARATORS, *text))
            return false;
    }
    return true;
}

static bool read_banner(struct reader *reader, const char *text)
{
    char format[16] = "", symmetry[16] = "general";
    sscanf(text, "%*s %*s %15s %*s %15s", format, symmetry);
    reader->is_matrix = true;
    reader->list->is_undirected = strcasecmp(symmetry, "general") != 0;
    return !strcasecmp(format, "coordinate") ||
           fail(reader, "the matrix is not sparse; save it in the coordinate format");
}

static bool read_size(struct reader *reader, char *text)
{
    uint64_t *size = reader->size;
    if (!parse_numbers(text, size, 3))
        return fail(reader, "expected the numbers of rows, columns and entries");
    if (size[0] > GRAPH_VERTICES_MOST || size[1] > GRAPH_VERTICES_MOST)
        return fail(reader, "a graph may have at most %d vertices", GRAPH_VERTICES_MOST);
    reader->list->vertices = (int)(size[0] > size[1] ? size[0] : size[1]);
    return reader->has_size = true;
}

static bool read_edge(struct reader *reader, char *text)
{
    struct edge_list *list = reader->list;
    uint64_t ends[2];
    if (!parse_numbers(text, ends, 2))
        return fail(reader, "expected two vertices, as whole numbers from 0 to 2^64 - 1; begin "
                            "any other line with #");
    for (int i = 0; reader->is_matrix && i < 2; i++)
        if (--ends[i] >= reader->size[i])
            return fail(reader, "the %s must be from 1 to %llu", i ? "column" : "row",
                        (unsigned long long)reader->size[i]);
    if (list->count == GRAPH_EDGES_MOST)
        return fail(reader, "a graph may have at most %d edges", GRAPH_EDGES_MOST);
    if (list->count == reader->room) {
        uint64_t *grown = realloc(list->ends, (reader->room = 2 * reader->room + 64) * sizeof ends);
        if (!grown)
            return fail(reader, "there is no memory for more edges");
        list->ends = grown;
    }
    memcpy(list->ends + 2 * list->count++, ends, sizeof ends);
    return true;
}

/* The program that unpacks a file which begins like this, or NULL. */
static const char *unpacker_of(const char *text)
{
    static const char *const kinds[][2] = {{"\x1f\x8b", "gunzip"},
                                           {"BZh", "bunzip2"},
                                           {"\xfd"
                                            "7zXZ",
                                            "unxz"},
                                           {"\x28\xb5\x2f\xfd", "unzstd"},
                                           {"PK\3\4", "unzip"}};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (!strncmp(text, kinds[i][0], strlen(kinds[i][0])))
            return kinds[i][1];
    return NULL;
}

static bool read_line(struct reader *reader, char *text)
{
    if (reader->line == 1 && unpacker_of(text))
        return fail(reader, "the file is compressed; unpack it with %s", unpacker_of(text));
    if (reader->line == 1 && (!strncmp(text, "\xff\xfe", 2) || !strncmp(text, "\xfe\xff", 2)))
        return fail(reader, "the file is in UTF-16; save it as UTF-8");
    if (reader->line == 1 && !strncmp(text, "\xef\xbb\xbf", 3))
        text += 3;
    text += strspn(text, SEPARATORS);
    if (*text == '%' && !reader->list->count && !reader->is_matrix &&
        !strncasecmp(text + strspn(text, "%"), "MatrixMarket", 12))
        return read_banner(reader, text);
    /* These are the headers of SNAP and of KONECT. */
    if (!reader->is_matrix &&
        (!strncasecmp(text, "# Undirected", 12) || !strncmp(text, "% sym ", 6)))
        reader->list->is_undirected = true;
    if (!*text || *text == '#' || *text == '%')
        return true;
    /* A table may begin with the titles of its columns. */
    if (isalpha((unsigned char)*text) && !reader->is_matrix && !reader->list->count &&
        !reader->has_titles)
        return reader->has_titles = true;
    return reader->is_matrix && !reader->has_size ? read_size(reader, text)
                                                  : read_edge(reader, text);
}

static bool read_lines(struct reader *reader, FILE *file)
{
    static char text[LINE_MOST];
    while (fgets(text, sizeof text, file)) {
        reader->line++;
        bool is_whole = strchr(text, '\n') || feof(file);
        if (!read_line(reader, text))
            return false;
        const char *carriage = strchr(text, '\r');
        if (!is_whole || (carriage && carriage[strspn(carriage, SEPARATORS)]))
            return fail(reader, "expected a line of text that ends in a newline");
    }
    reader->line = 0;
    return !ferror(file) || fail(reader, "%s", strerror(errno));
}

static int by_value(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* SNAP's numbers may be far apart, so the vertices get new ones, in the same order. */
static bool renumber(struct reader *reader)
{
    struct edge_list *list = reader->list;
    size_t ends = 2 * list->count, count = 0;
    uint64_t *names = workload_allocate(ends, sizeof *names);
    qsort(memcpy(names, list->ends, ends * sizeof *names), ends, sizeof *names, by_value);
    for (size_t i = 0; i < ends; i++)
        if (!count || names[i] != names[count - 1])
            names[count++] = names[i];
    for (uint64_t *end = list->ends; end < list->ends + ends; end++)
        *end = (uint64_t *)bsearch(end, names, count, sizeof *names, by_value) - names;
    free(names);
    list->vertices = (int)count;
    return count <= GRAPH_VERTICES_MOST ||
           fail(reader, "a graph may have at most %d vertices", GRAPH_VERTICES_MOST);
}

bool edge_list_read(struct edge_list *list, const char *path)
{
    *list = (struct edge_list){0};
    struct reader reader = {list, .path = path};
    FILE *file = fopen(path, "r");
    if (!file)
        return fail(&reader, "%s", strerror(errno));
    bool is_read = read_lines(&reader, file);
    fclose(file);
    if (!is_read)
        return false;
    if (reader.is_matrix && list->count != reader.size[2])
        return fail(&reader, "the file announces %llu entries, and has %zu",
                    (unsigned long long)reader.size[2], list->count);
    if (!list->count)
        return fail(&reader, "the file has no edges");
    return reader.is_matrix || renumber(&reader);
}
