# What the examples' run.sh share. Each sets $root, the top of the source tree, and reads this.

refuse() {
    echo "run.sh: $1" >&2
    exit 2
}

# find_program NAME sets $program.
find_program() {
    case ${BUILD:=build} in /*) ;; *) BUILD=$root/$BUILD ;; esac
    program=$(dirname "$0")/$1
    [ -f "$program" ] || program=$BUILD/bin/$1
    [ -x "$program" ] ||
        refuse "$program is missing; run 'bash scripts/build.sh -examples' first, or set BUILD"
}

usage() {
    cat <<END
usage: $0 [OPTION VALUE]...
  -pes N          PEs in all (2)
  -ipport ADDRESS where the PEs meet (tcp://127.0.0.1:8766)
  -gnpus N        PEs to start here, at most -pes (all)
  -fpe N          the first of them (0)
  -fnpu N         the first device (0)${more_usage-}
The program is looked for beside this script, and then in \$BUILD/bin (build/bin).
END
}

need_number() {
    case $2 in
    '' | *[!0-9]* | 0?* | ???????*) refuse "$1 is '$2'; give a number from 0 to 999999" ;;
    esac
}

# A script with options of its own defines this again.
take_option() { false; }

read_options() {
    pes=2 ipport=tcp://127.0.0.1:8766 gnpus= fpe=0 fnpu=0
    while [ $# -gt 0 ]; do
        case $1 in
        -h | -help | --help) usage && exit ;;
        -pes) pes=${2-} ;;
        -ipport) ipport=${2-} ;;
        -gnpus) gnpus=${2-} ;;
        -fpe) fpe=${2-} ;;
        -fnpu) fnpu=${2-} ;;
        *) take_option "$1" "${2-}" || refuse "there is no option '$1'; see --help" ;;
        esac
        [ $# -gt 1 ] || refuse "$1 needs a value"
        shift 2
    done
    need_number -pes "$pes"
    need_number -gnpus "${gnpus:=$pes}"
    need_number -fpe "$fpe"
    need_number -fnpu "$fnpu"
    [ "$pes" -gt 0 ] || refuse "-pes is 0; give 1 or more"
    [ "$gnpus" -gt 0 ] || refuse "-gnpus is 0; give 1 or more"
    [ "$gnpus" -le "$pes" ] || gnpus=$pes
    [ $((fpe + gnpus)) -le "$pes" ] ||
        refuse "$gnpus PEs from PE $fpe on do not fit into -pes $pes; lower -gnpus or -fpe"
}

# run_pes NAME [ARGUMENT]...: starts this machine's PEs, waits for all, and fails if any did.
run_pes() {
    find_program "$1"
    shift
    pids= status=0
    trap 'kill $pids 2>/dev/null; wait; exit 130' INT TERM HUP
    for pe in $(seq "$fpe" $((fpe + gnpus - 1))); do
        "$program" "$pes" "$pe" "$ipport" "$gnpus" "$fpe" "$fnpu" "$@" &
        pids="$pids $!"
    done
    for pid in $pids; do
        wait "$pid" || status=$?
    done
    return $status
}
