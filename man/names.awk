# Gives each of Doxygen's pages all the names that it describes, for pages.cmake. Doxygen names a
# page only after its group, and does not see the typed routines, which macros declare.
#
# The input is the headers, Doxygen's tags.xml, and names.i with the preprocessed headers. The pages
# go from the folder $FROM to the folder $TO. The output has a line "NAME PAGE" for each other name.

BEGIN {
    TYPE = "_(u?(char|short|int|long|longlong|int(8|16|32|64))|schar|float|double|longdouble" \
           "|size|ptrdiff|complex[fd])_"
    # Programs include these parts through another header.
    public["isomem/api.h"] = public["isomem/typed.h"] = "shmem.h"
    public["isomem/cuda/current.cuh"] = "shmemx_cuda.cuh"
    split("atomics collectives endpoint instances reduction streams", parts)
    for (i in parts)
        public["isomem/" parts[i] ".h"] = "shmemx.h"
}

function title(page) {
    gsub(/-/, "::", page)
    sub(/_routing$/, "&_t", page) # The typedef is of a pointer, so Doxygen takes the struct's tag.
    return page
}

function link(name, page) {
    page_of[name] = page
    if (name != title(page))
        print name, title(page)
    if (source[page] == "isomem/cuda/current.cuh")
        print "shmemx_device" substr(name, index(name, ":")), title(page)
    else if (header[page] == "shmem.h" && name !~ /^acl/)
        print "p" name, title(page)
}

function add(list, item) {
    return list (list ? ", " : "") item
}

# The page of a name such as aclshmem_long_put or shmem_ctx_put64_nbi, or "".
function family_of(name,    other) {
    sub(/^aclshmem_/, "shmem_", name)
    if (name in page_of)
        return page_of[name]
    if (name ~ /_to_all$/)
        return page_of["shmem_broadcast64"]
    sub(/_ctx_/, "_", name)
    sub(/_vector$/, "", name)
    if (!sub(TYPE, "_", name) && match(name, /(8|16|32|64|128|mem)(_signal)?(_nbi)?$/)) {
        other = substr(name, RSTART)
        sub(/^[^_]*/, "", other)
        name = substr(name, 1, RSTART - 1) other
    }
    return name in page_of ? page_of[name] : ""
}

$2 == "@defgroup" { group = $3 }
$2 == "@{" {
    pages[++count] = group
    source[group] = FILENAME
    header[group] = FILENAME in public ? public[FILENAME] : FILENAME
}
$2 ~ /^@(topic|notes)/ { topic[group] = $2 }

# A call is in the namespace of its page's name.
FILENAME ~ /tags\.xml$/ {
    split($0, field, /[<>]/)
    if (field[2] ~ /^(compound|member) /) {
        kind = field[2]
        group = kind ~ /^compound/ ? "" : group
    } else if (field[2] == "name" && kind ~ /"group"/) {
        group = field[3]
    } else if (field[2] ~ /^class / && group && field[3] !~ /:/ && !is_page[field[3]]++) {
        pages[++count] = field[3]
    } else if (field[2] == "name" && kind ~ /"function"/ && group && field[3] !~ /TYPENAME/) {
        name = title(group)
        sub(/[^:]*$/, "", name)
        sub(/.*:/, "", field[3])
        name = (field[3] == "pipe_barrier" ? "" : name) field[3]
        names[group] = add(names[group], name)
        if (!(name in page_of))
            link(name, group)
    }
}

FILENAME ~ /names\.i$/ {
    size = split($0, words, /[^A-Za-z0-9_]+/)
    for (i = 1; i <= size; i++)
        if (words[i] ~ /^(acl)?shmemx?_/ && !(words[i] in page_of) &&
            (group = family_of(words[i]))) {
            typed[group] = add(typed[group], words[i])
            link(words[i], group)
        }
}

# Copies a page, with its names and its header, and with the headings and fonts of other pages.
function finish(page,    from, to, line, text, related, i) {
    from = ENVIRON["FROM"] "/" page ".3"
    to = ENVIRON["TO"] "/" title(page) ".3"
    while ((getline line <from) > 0) {
        if (line == ".SH SYNOPSIS")
            continue
        if (line ~ /^\.TH /)
            line = ".TH " title(page) " 3 \"\" \"isomem " ENVIRON["VERSION"] "\""
        else if (index(line, page " \\- ") == 1)
            line = (names[page] ? names[page] : title(page)) substr(line, length(page) + 1)
        sub(/^\.SS "HEADER"/, ".SH SYNOPSIS\n.B #include <" header[page] ">", line)
        sub(/^\.RI "struct /, ".RI \"", line)
        gsub(/\\fC/, "\\fI", line)
        print line >to
        text = text line
    }
    if (typed[page])
        print ".SH OTHER NAMES\n" typed[page] >to
    for (i = 1; i <= count; i++)
        if (pages[i] != page && (names[pages[i]] ? topic[page] && topic[pages[i]] == topic[page] \
                                                 : index(text, pages[i])))
            related = related "\\fB" title(pages[i]) "\\fP(3), "
    print ".SH SEE ALSO\n" related "\\fBoshcc\\fP(1), \\fBoshrun\\fP(1)" >to
    if (index(text, "docs/"))
        print ".PP\nThe folder docs is installed in share/doc/isomem, beside share/man." >to
    close(from)
    close(to)
}

END {
    for (page = 1; page <= count; page++)
        finish(pages[page])
}
