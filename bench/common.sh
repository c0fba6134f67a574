# What the versus scripts share. Each sources this, lists its jobs with `add`, and calls `turns`.
# shellcheck shell=bash
set -euo pipefail
bench=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
commands=()

usage() {
    echo "usage: $0 $1 [option of bench/turns...]" >&2
    exit 2
}

# isolate ARGUMENT...: starts the script again in a network namespace of its own, which keeps every
# library's defaults on loopback. It then makes the folder $work, which goes when the script ends.
isolate() {
    if [[ -z ${VERSUS_ISOLATED:-} ]]; then
        local unshare=(unshare --net --uts)
        ((EUID == 0)) || unshare+=(--map-root-user)
        VERSUS_ISOLATED=1 exec "${unshare[@]}" "$0" "$@"
    fi
    ip link set lo up
    hostname localhost
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    export TMPDIR=$work
}

# add LABEL [NAME=VALUE...] WORD...: one more job. The first is isomem's.
add() {
    local words=(env "${@:2}")
    commands+=("$1=${words[*]@Q}")
}

# turns TARGETS [OPTION...]. Debian's matplotlib belongs to Debian's Python.
turns() {
    /usr/bin/python3 -B "$bench/turns" "${@:2}" "$1" "${commands[@]}"
}

# build_shmem PREFIX SOURCE: builds an OpenSHMEM program for isomem and for Debian's Open MPI.
build_shmem() {
    "$1/bin/oshcc" -O2 -w "$2" -o "$work/ours"
    /usr/bin/oshcc -O2 -w "$2" -o "$work/ompi"
}

# add_open_mpi LABEL node|network LAUNCHER WORD...: adds a job of Open MPI's OpenSHMEM.
add_open_mpi() {
    local settings=(SHMEM_SYMMETRIC_HEAP_SIZE=256M) tcp=()
    if [[ $2 == network ]]; then
        settings+=("UCX_TLS=tcp,self")
        tcp=(--mca btl "tcp,self" --mca btl_tcp_if_include lo)
    fi
    add "$1" "${settings[@]}" "$3" --allow-run-as-root --bind-to core -n 2 "${tcp[@]}" "${@:4}"
}

# add_shmem PREFIX node|network [PATTERN]: adds a job of each of build_shmem's, for these rows.
add_shmem() {
    local ours=()
    [[ $2 != network ]] || ours=(ISOMEM_NODE_SIZE=1)
    add "isomem@${3:-}" "${ours[@]}" "$1/bin/oshrun" -np 2 "$work/ours"
    # Open MPI 4.1 crashes at exit unless its memory patcher is off.
    add_open_mpi "Open MPI@${3:-}" "$2" /usr/bin/oshrun --mca memory ^patcher "$work/ompi"
}

# Options of Open MPI's mpirun that choose a transport.
ob1_tcp=(--mca pml ob1 --mca btl "tcp,self" --mca btl_tcp_if_include lo)
ob1_shared=(--mca pml ob1 --mca btl "vader,self")
pml_ucx=(--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any)
