# Gives each of Doxygen's pages all the names that it describes, for pages.cmake. Doxygen names a
# page only after its group, and does not see the typed routines, which macros declare.
#
# The input is the headers, Doxygen's tags.xml, and names.i with the preprocessed headers. The pages
# go from the folder $FROM to the folder $TO. The output has a line "NAME PAGE" for each other name.

BEGIN {
    TYPE = "_(u?(char|short|int|long|longlong|int(8|16|32|64))|schar|float|double|longdouble" \
           "|size|ptrdiff|complex[fd])_"
    # Programs include these parts through another header.
    public["isomem/api.h"] = public["isomem/handles.h"] = public["isomem/typed.h"] = "shmem.h"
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

FNR == 1 { included = FILENAME in public ? public[FILENAME] : FILENAME }
/^}.* [A-Za-z_]+;$/ && FILENAME !~ /names\.i$/ {
    header[substr($NF, 1, length($NF) - 1)] = included
}
$2 == "@defgroup" { group = $3 }
$2 == "@{" {
    pages[++count] = group
    source[group] = FILENAME
    header[group] = included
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
    } else if (field[2] ~ /^class / && group && field[3] !~ /:/) {
        if (!is_structure[field[3]]++)
            pages[++count] = field[3]
        takes[group, field[3]] = 1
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

# A page refers to the types that it names, and to the calls of its topic or that take its type.
function refers(page, text, other) {
    if (!names[other])
        return text ~ "[^a-z_]" other "[^A-Za-z]"
    return (other, page) in takes || (topic[page] && topic[other] == topic[page])
}

# Copies a page, with its names and its header, and with the headings and fonts of other pages.
function finish(page,    from, to, line, previous, text, related, i) {
    from = ENVIRON["FROM"] "/" page ".3"
    to = ENVIRON["TO"] "/" title(page) ".3"
    while ((getline line <from) > 0) {
        if (line == ".SH SYNOPSIS" || line == ".SS \"HEADER\"")
            continue
        if (line ~ /^\.TH /)
            line = ".TH " title(page) " 3 \"\" \"isomem " ENVIRON["VERSION"] "\""
        else if (previous == ".SH NAME")
            line = (names[page] ? names[page] : title(page)) substr(line, index(line, " ")) \
                   "\n.SH SYNOPSIS\n.B #include <" header[names[page] ? page : title(page)] ">"
        else if (line ~ /^\.SS / && page in is_structure)
            gsub(/[A-Za-z_]+::/, "", line)
        sub(/^\.RI "struct /, ".RI \"", line)
        if (line ~ /^\.RI "\\fB[a-z_]+_routing\\fP"/)
            sub(/_routing/, "&_t", line)
        gsub(/\\f[CR]/, "\\fI", line)
        print line >to
        text = text " " line
        previous = line
    }
    if (typed[page])
        print ".SH OTHER NAMES\n" typed[page] >to
    for (i = 1; i <= count; i++)
        if (pages[i] != page && refers(page, text, pages[i]))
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
