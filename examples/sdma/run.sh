#!/bin/sh
# Starts this machine's PEs of the sdma example, waits for all, and fails if any did.
set -u

usage() {
    cat <<END
usage: $0 [OPTION VALUE]...
  -pes N          PEs in all: 2, 4 or 8 (2)
  -type TYPE      int, uint8, int64 or fp32 (int)
  -ipport ADDRESS where the PEs meet (tcp://127.0.0.1:8766)
  -gnpus N        PEs to start here, at most -pes (8)
  -fpe N          the first of them (0)
  -fnpu N         the first device (0)
  -pe_table LIST  a device for each PE, such as 4,5
The program is looked for beside this script, and then in \$BUILD/bin (build/bin).
END
}

refuse() {
    echo "run.sh: $1" >&2
    exit 2
}

need_number() {
    case $2 in
    '' | *[!0-9]* | 0?* | ???????*) refuse "$1 is '$2'; give a number from 0 to 999999" ;;
    esac
}

pes=2 type=int ipport=tcp://127.0.0.1:8766 gnpus=8 fpe=0 fnpu=0 table=
while [ $# -gt 0 ]; do
    case $1 in
    -h | -help | --help) usage && exit ;;
    -pes) pes=${2-} ;;
    -type) type=$(printf %s "${2-}" | tr '[:upper:]' '[:lower:]') ;;
    -ipport) ipport=${2-} ;;
    -gnpus) gnpus=${2-} ;;
    -fpe) fpe=${2-} ;;
    -fnpu) fnpu=${2-} ;;
    -pe_table) table=${2-} ;;
    *) refuse "there is no option '$1'; see --help" ;;
    esac
    [ -n "${2-}" ] || refuse "$1 needs a value"
    shift 2
done

case $pes in 2 | 4 | 8) ;; *) refuse "-pes is '$pes'; give 2, 4 or 8" ;; esac
case $type in
int | uint8 | int64 | fp32) ;;
*) refuse "-type is '$type'; give int, uint8, int64 or fp32" ;;
esac
need_number -gnpus "$gnpus"
need_number -fpe "$fpe"
need_number -fnpu "$fnpu"
[ "$gnpus" -gt 0 ] || refuse "-gnpus is 0; give 1 or more"
[ "$gnpus" -le "$pes" ] || gnpus=$pes
[ $((fpe + gnpus)) -le "$pes" ] ||
    refuse "$gnpus PEs from PE $fpe on do not fit into -pes $pes; lower -gnpus or -fpe"

here=$(dirname "$0")
case ${BUILD:=build} in /*) ;; *) BUILD=$here/../../$BUILD ;; esac
program=$here/sdma
[ -f "$program" ] || program=$BUILD/bin/sdma
[ -x "$program" ] || refuse "$program is missing; run make first, or set BUILD"

pids=
trap 'kill $pids 2>/dev/null; wait; exit 130' INT TERM HUP
for pe in $(seq "$fpe" $((fpe + gnpus - 1))); do
    "$program" "$pes" "$pe" "$ipport" "$gnpus" "$fpe" "$fnpu" "$type" ${table:+"$table"} &
    pids="$pids $!"
done

status=0
for pid in $pids; do
    wait "$pid" || status=$?
done
exit $status
