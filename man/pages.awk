# Arranges the comments of the public headers as pages in Markdown, for pages.cmake.
#
# A comment that opens with /** is a page. Its first paragraph is the summary, and a paragraph that
# starts with "Returns" opens the section on results. The synopsis has the declarations below the
# comment, up to a blank line, and the comment's lines that are indented by four spaces, which
# stand for what a macro declares. The page also shows the types and constants that it mentions,
# and as notes the text of the comments that open its header and its "----" section.
#
# The input is the headers, and then a file *.i with their preprocessed text, for the typed names.
# The pages go into the folder $PAGES. The output has a line "NAME PAGE" for each name.

BEGIN {
    RS = ""
    WORD = "[A-Za-z_][A-Za-z0-9_:]*"
    TYPE = "_(u?(char|short|int|long|longlong|int(8|16|32|64))|schar|float|double|longdouble" \
           "|size|ptrdiff|complex[fd])_"
    DEFINED = "#define (SHMEM|ACL|CCU)[A-Z0-9_]+|(} (\\* )?|typedef void )" WORD
    public["isomem/api.h"] = public["isomem/generic.h"] = "shmem.h"
    public["isomem/atomics.h"] = public["isomem/endpoint.h"] = "shmemx.h"
    public["isomem/cuda/current.cuh"] = "shmemx_cuda.cuh"
}

# The text of the comment at the start of a paragraph, without its stars.
function text_of(paragraph) {
    paragraph = substr(paragraph, 1, index(paragraph, "*/") - 1)
    sub(/^\/\*+ /, "", paragraph)
    gsub(/\n \* ?/, "\n", paragraph)
    sub(/[ \n]+$/, "", paragraph)
    return paragraph
}

# Adds a line to the newest page's synopsis, and gives the page the name that the line declares.
function declare(line,    name) {
    if (match(line, WORD "\\(")) {
        name = substr(line, RSTART, RLENGTH - 1)
        if (FILENAME ~ /\.cuh$/ && name !~ /^shmemx/) {
            line = substr(line, 1, RSTART - 1) "shmemx::" substr(line, RSTART)
            name = "shmemx::" name
        }
        if (!(name in page_of) && name !~ /TYPENAME|SIZE/) {
            if (!(pages in title))
                title[pages] = name
            names[pages] = names[pages] (names[pages] ? ", " : "") name
            link(name, pages)
        }
        page_of[name] = pages
    }
    while (length(line) > 72 && match(substr(line, 1, 73), /.*, /)) {
        synopsis[pages] = synopsis[pages] substr(line, 1, RLENGTH - 1) "\n"
        line = "        " substr(line, RLENGTH + 1)
    }
    synopsis[pages] = synopsis[pages] line "\n"
}

function link(name, page) {
    print name, title[page]
    if (FILENAME ~ /current\.cuh$/)
        print "shmemx_device" substr(name, index(name, ":")), title[page]
    else if (header[page] == "shmem.h" && name !~ /^acl/)
        print "p" name, title[page]
}

function read_page(    text, code, lines, count, i) {
    text = text_of($0)
    gsub(/\n            /, " ", text)
    code = substr($0, index($0, "*/") + 3)
    header[++pages] = FILENAME in public ? public[FILENAME] : FILENAME
    notes[pages] = section_text "\n\n" header_text
    section_of[pages] = sections
    summary[pages] = substr(text, 1, index(text, ".\n\n") - 1)
    count = split(substr(text, length(summary[pages]) + 4), lines, "\n")
    for (i = 1; i <= count; i++) {
        if (sub(/^    /, "", lines[i]))
            declare(lines[i])
        else
            body[pages] = body[pages] lines[i] "\n"
    }
    sub(/\n\nReturns /, "\n\n# RETURN VALUE\n\nReturns ", body[pages])
    gsub(/\n\{\n[^\n]*\n\}| \{ [^\n]*\}|\n\{\n[^\n]*\n[^}].*/, ";", code)
    gsub(/ISOMEM_DEVICE/, "__device__", code)
    gsub(/static (inline )?|[ \n]+__attribute__[^;]*|#[^\n]*\n?/, "", code)
    if (gsub(/ISOMEM_NAME\(/, "", code))
        gsub(/\)\(/, "(", code)
    gsub(/\n +/, " ", code)
    count = split(code, lines, "\n")
    for (i = 1; i <= count; i++)
        declare(lines[i])
}

function read_definitions(    rest, name) {
    definition[++definitions] = $0
    for (rest = $0; match(rest, DEFINED);) {
        name = substr(rest, RSTART, RLENGTH)
        rest = substr(rest, RSTART + RLENGTH)
        sub(/.*[ \n]/, "", name)
        definition_of[name] = definitions
    }
}

# The page of a name such as aclshmem_long_put or shmem_ctx_put64_nbi, or 0.
function family_of(name,    other) {
    sub(/^aclshmem_/, "shmem_", name)
    if (name in page_of)
        return page_of[name]
    sub(/_ctx_/, "_", name)
    sub(/_vector$/, "", name)
    other = name
    sub(/_[a-z]+_[a-z]+_to_all$/, "_TYPENAME_OP_to_all", other)
    sub(/(32|64)$/, "SIZE", other)
    if (other in page_of)
        return page_of[other]
    if (!sub(TYPE, "_", name) && match(name, /(8|16|32|64|128|mem)(_signal)?(_nbi)?$/)) {
        other = substr(name, RSTART)
        sub(/^[^_]*/, "", other)
        name = substr(name, 1, RSTART - 1) other
    }
    return name in page_of ? page_of[name] : 0
}

FILENAME ~ /\.i$/ {
    count = split($0, words, /[^A-Za-z0-9_]+/)
    for (i = 1; i <= count; i++) {
        name = words[i]
        if (name ~ /^(acl)?shmemx?_/ && !(name in page_of) && !seen[name]++ &&
            (page = family_of(name))) {
            others[page] = others[page] (others[page] ? ", " : "") name
            link(name, page)
        }
    }
    next
}

FNR == 1 {
    header_text = $0 ~ /^\/\* Not for programs/ ? "" : text_of($0)
    section_text = ""
    sections++
}

/^\/\* ---- / {
    section_text = text_of($0)
    sub(/^[^\n]*/, "", section_text)
    sections++
}

/^\/\*\* / { read_page() }
/^(\/\* .*\*\/\n)?(typedef|#define (SHMEM|ACL|CCU))/ { read_definitions() }

# Puts arguments in italics and calls in bold, and keeps Markdown from reading anything else.
function markup(text) {
    gsub(/[*<\[]/, "\\\\&", text)
    gsub(WORD "\\(\\)", "**&**", text)
    gsub(/`/, "*", text)
    gsub(/_/, "\\_", text)
    return text
}

function section(heading, text) {
    if (text ~ /[^\n]/)
        print "# " heading "\n\n" text "\n" >file
}

# The definitions that a text mentions, and those that they mention in turn.
function definitions_in(text, page,    words, count, i, found, result) {
    count = split(text, words, /[^A-Za-z0-9_]+/)
    for (i = 1; i <= count; i++) {
        found = words[i] in definition_of ? definition_of[words[i]] : 0
        if (found && !shown[page, found]++)
            result = result "\n" definition[found] "\n" definitions_in(definition[found], page)
    }
    return result
}

END {
    for (page = 1; page <= pages; page++) {
        file = ENVIRON["PAGES"] "/" title[page] ".md"
        gsub(/\n/, " ", summary[page])
        section("NAME", markup(names[page] " - " tolower(substr(summary[page], 1, 1)) \
                               substr(summary[page], 2)))
        section("SYNOPSIS", "```\n#include <" header[page] ">\n\n" synopsis[page] "```")
        section("DESCRIPTION", markup(body[page]))
        if ((types = definitions_in(synopsis[page] body[page], page)))
            section("TYPES AND CONSTANTS", "```" types "```")
        section("NOTES", markup(notes[page]))
        if (header[page] == "shmem.h")
            others[page] = others[page] "\n\nFor profilers, <pshmem.h> has each function of " \
                           "<shmem.h> again, with a p in front."
        section("OTHER NAMES", markup(others[page]))
        related = ""
        for (other = 1; other <= pages; other++)
            if (other != page && section_of[other] == section_of[page])
                related = related "**" markup(title[other]) "**(3), "
        section("SEE ALSO", related "**oshcc**(1), **oshrun**(1)")
        close(file)
    }
}
