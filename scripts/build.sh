#!/usr/bin/env bash
# Builds with the options that users of CANN SHMEM know. The Makefile does the work.
set -euo pipefail
cd "$(dirname "$0")/.."

usage() {
    cat <<END
usage: bash scripts/build.sh [-examples] [-package] [-soc_type CHIP]
Builds the library and its commands. Programs land in \$BUILD/bin (build/bin).
  -examples       also the examples
  -package        also the Debian package, as 'make deb' does
  -soc_type CHIP  changes nothing; 'oshrun --chip CHIP' checks a program against that chip
END
}

refuse() {
    echo "build.sh: $1" >&2
    exit 2
}

targets=commands flags=-DISOMEM_ACLSHMEM=ON package=false
while (($#)); do
    case $1 in
    -h | -help | --help) usage && exit ;;
    -examples | --examples) targets+=" example_programs" flags+=" -DISOMEM_EXAMPLES=ON" ;;
    -package | --package) package=true ;;
    -soc_type | --soc_type)
        [[ ${2-} == [^-]* ]] || refuse "$1 needs a chip, such as Ascend950"
        shift
        ;;
    *) refuse "there is no option '$1'; see --help" ;;
    esac
    shift
done

make all TARGETS="$targets" CMAKE_FLAGS="$flags ${CMAKE_FLAGS-}"
if $package; then
    make deb
fi
