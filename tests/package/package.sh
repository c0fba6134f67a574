#!/usr/bin/env bash
# package.sh CASE BUILD LIBDIR: uses isomem as someone does who has no checkout.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
build=$2 libdir=$3 ring=$here/consumer/ring.c
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset LD_LIBRARY_PATH

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

need() {
    for command in "$@"; do
        command -v "$command" >/dev/null || { echo "skipped: needs $command" && exit 77; }
    done
}

install_and_move() {
    prefix=$work/$1
    cmake --install "$build" --prefix "$work/first" >/dev/null
    mv "$work/first" "$prefix"
}

assert_ring() {
    local got
    got=$("$1" -np 3 "$2" | sort | xargs)
    [[ $got == "0<-2 1<-0 2<-1" ]] || fail "$2 printed '$got'"
}

assert_library_in() {
    [[ $(ldd "$2") == *"libisomem.so.1 => $1/"* ]] || fail "$2 does not load the library in $1"
}

build_consumer() {
    cmake -S "$here/consumer" -B consumer "$@"
    cmake --build consumer --parallel "$(nproc)"
    assert_ring "$(<consumer/oshrun.txt)" consumer/ring_shared
    assert_ring "$(<consumer/oshrun.txt)" consumer/ring_static
    [[ $(ldd consumer/ring_static) != *libisomem* ]] || fail "isomem::static is not static"
}

case_wrappers() {
    need c++
    install_and_move "moved, with spaces"
    # Makefiles and shmem4py name the wrapper itself in these.
    export OSHCC=$prefix/bin/oshcc OSHCXX=$prefix/bin/oshc++
    "$OSHCC" -O2 -c "$ring"
    "$OSHCC" ring.o -o ring
    "$OSHCXX" -x c++ "$ring" -o ring++
    for program in ./ring ./ring++; do
        assert_library_in "$prefix" $program
        assert_ring "$prefix/bin/oshrun" $program
    done
    [[ $(SHMEM_CC=" my cc " "$OSHCC" --show) == "my cc -I "* ]] || fail "SHMEM_CC is ignored"
}

case_pkg_config() {
    need pkg-config
    install_and_move moved
    read -ra flags < <(PKG_CONFIG_PATH=$prefix/$libdir/pkgconfig pkg-config --cflags --libs isomem)
    cc "$ring" "${flags[@]}" -o ring
    assert_library_in "$prefix" ring
    assert_ring "$prefix/bin/oshrun" ./ring
}

case_cmake_package() {
    install_and_move moved
    build_consumer -DCMAKE_PREFIX_PATH="$prefix"
    assert_library_in "$prefix" consumer/ring_shared
}

# Also shows that the library needs only a C compiler and CMake.
case_fetch_content() {
    need git
    git init -q -b main origin
    cp -r "$here"/../../{CMakeLists.txt,cmake,cmd,include,man,plugins,src} origin
    git -C origin add .
    git -C origin -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false \
        commit -qm "The working tree"
    build_consumer -DISOMEM_URL="file://$work/origin" -DCMAKE_BUILD_TYPE=None \
        -DISOMEM_ACLSHMEM=OFF -DISOMEM_CUDA=OFF -DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON
}

case_manuals() {
    install_and_move moved
    for command in oshcc oshc++ oshCC oshcxx oshrun oshinfo; do
        page=$(sed 's/\\-/-/g' "$prefix/share/man/man1/$command.1")
        options=$("$prefix/bin/$command" --help | grep -oE -- '[[ ]--?[a-z][a-z-]*' | cut -c2-)
        for option in $options; do
            [[ $page == *" $option"* ]] || fail "man/$command.1 does not mention $option"
        done
    done
}

# Prints what the library exports, and the calls that exist only in the headers.
public_calls() {
    nm -D --defined-only "$prefix/$libdir/libisomem.so" |
        awk '{ sub(/@.*/, "", $3); print $3 }' | grep -vE '^(isomem_|ISOMEM_|GLIBC_|_Fork$)'
    cd "$prefix/include"
    grep -rhoE --exclude=typed.h '^(#define|static inline|ISOMEM_ACL_INLINE|void) [^(]*\(' . |
        sed -nE 's/.*[ *]((shmem|aclshmem|SHMEMI_|Ccu)[A-Za-z0-9_]*)\($/\1/p'
    sed -nE 's/.*ISOMEM_DEVICE [^(]*[ *]([a-z_]+)\(.*/\1/p
             s/^using .*::(.*);/\1/p
             s/^ISOMEM_CUDA_WRAP[A-Z_]*\(((void|T|bool), )?([a-z_]+).*/\3/p' \
        isomem/cuda/current.cuh | grep -vx name | sed 's/.*/shmemx::&\nshmemx_device::&/'
    sed '/^namespace detail/,/^} .. namespace detail/d' shmemx_cuda.cuh isomem/queue.cuh |
        sed -nE 's/^(template.*> )?(static|ISOMEM_DEVICE) [a-z]+ ([a-z_]+)\(.*/shmemx::\3/p'
}

# Fails unless the page of a name has each of the texts, apart from its fonts.
assert_page() {
    local name=$1 page text
    page=$(sed -E 's/\\(f[BIP]|&)//g' "$prefix/share/man/man3/$name.3")
    for text in "${@:2}"; do
        [[ $page == *"$text"* ]] || fail "the page of $name lacks '$text'"
    done
}

# Each public call has a page, which names it.
case_call_pages() {
    need doxygen nm
    install_and_move moved
    public_calls | sort -u >calls
    for call in shmem_long_put shmem_put shmemx_cuda_moe_route shmemx::put shmemx::queue_pop; do
        grep -qx "$call" calls || fail "the list of calls lacks $call"
    done
    # The profiling names, and those for NVRTC, are on the page of the name that they repeat.
    awk -v folder="$prefix/share/man/man3" '{
        name = $0
        sub(/^p/, "", name)
        sub(/^shmemx_device::/, "shmemx::", name)
        for (is_named = 0; !is_named && (getline line <(folder "/" $0 ".3")) > 0;)
            is_named = index(line, name) && line ~ "(^| )" name "([, ]|$)"
        close(folder "/" $0 ".3")
        if (!is_named)
            print
    }' calls >missing
    [[ ! -s missing ]] || fail "no manual page names these calls: $(xargs <missing)"

    assert_page shmem_long_put "#include <shmem.h>" "source may be reused" "shmem_get(3)"
    assert_page shmemx_team_allreduce "#include <shmemx.h>" "shmemx_op_t op," "shmemx_op_t(3)" \
        "if its request is NULL" "0, or a negative errno" "Timeouts are in seconds"
    assert_page shmemx_routing_t "#include <isomem/moe.h>" '"size_t tokens"'
    assert_page shmem_team_config_t "#include <shmem.h>" "shmem_team_split_strided(3)"
    assert_page shmemx_cuda_team_t "the PEs start, start + stride"
    assert_page shmemx::quiet "__device__ void"
    assert_page shmemx_init_attr_t "wait_timeout" "seconds that any later call may wait"
    assert_page shmemx::queue_push "#include <isomem/queue.cuh>" "const T &item"
    for page in $(grep -rhoE 'docs/[a-z-]+\\&\.md' "$prefix/share/man/man3" | tr -d '\\&' | sort -u); do
        [[ -e $prefix/share/doc/isomem/$page ]] || fail "a manual page refers to $page"
    done

    cd "$prefix/share/man/man3"
    mapfile -t pages < <(find . -type f)
    bare=$(grep -LE '^\.B #include <.+>' "${pages[@]}" || true)
    [[ -z $bare ]] || fail "these pages name no header: $bare"
    for header in $(sed -nE 's/^\.B #include <(.+)>/\1/p' "${pages[@]}" | sort -u); do
        [[ -f $prefix/include/$header ]] || fail "a manual page includes $header"
    done
    bare=$(awk '/^\.S[HS] / && field { print FILENAME, field }
                /^\.SH / { section = $2 }
                /^[^.]/ || /^\.SH / { field = "" }
                /^\.SS / && section ~ /FIELDS/ { field = $0 }' "${pages[@]}")
    [[ -z $bare ]] || fail "these fields are not described: $bare"
}

# Programs are built with this warning, under which clang reads the headers' comments.
case_comments() {
    need clang clang++
    cd "$here/../../include"
    flags=(-I. -Wall -Wextra -Wpedantic -Wdocumentation -Werror -fsyntax-only)
    printf '#include <%s>\n' ./*.h isomem/{moe,queue}.h | clang "${flags[@]}" -x c -
    printf '#include <%s>\n' ./*.hpp | clang++ "${flags[@]}" -std=c++17 -x c++ -
}

case_deb() {
    need dpkg-deb dpkg-shlibdeps pkg-config
    cpack --config "$build/CPackConfig.cmake" -B .
    [[ $(dpkg-deb --field isomem_*.deb Depends) == *libc6* ]] || fail "no dependencies"
    dpkg-deb --extract isomem_*.deb root
    strays=$(cd root && find . ! -type d ! -path '*isomem*')
    [[ -z $strays ]] || fail "another package could own these: $strays"
    for link in $(find root/usr -type l); do
        [[ -e root$(readlink "$link") ]] || fail "$link leads nowhere"
    done
    ! command -v doxygen || [[ -L root/usr/share/man/man3/shmemx_launch.3isomem &&
        -e root/opt/isomem/share/man/man3/shmem_long_put.3 ]] || fail "the calls have no pages"
    [[ -e root$(readlink root/usr/share/doc/isomem)/docs/install.md ]] || fail "no manual in /usr"
    [[ $(PKG_CONFIG_PATH=root/usr/share/pkgconfig pkg-config --cflags isomem) == -I/opt/isomem/* ]] ||
        fail "pkg-config does not lead to /opt/isomem"
    "root$(readlink root/usr/bin/oshcc.isomem)" "$ring" -o ring
    assert_ring "root$(readlink root/usr/bin/oshrun.isomem)" ./ring
}

# BUILD is the folder of scripts/wheel.
case_wheel() {
    unset PYTHONPATH
    python3 -m venv venv
    export PATH=$work/venv/bin:$PATH
    pip install --quiet --disable-pip-version-check --no-index "$build"/dist/*.whl
    cp "$here/../../examples/python/ring.py" "$ring" .
    got=$(oshrun -np 4 python ring.py)
    [[ $got == "[SUCCESS] The PEs add up to 6" ]] || fail "ring.py printed '$got'"
    oshcc -O2 ring.c -o ring
    assert_ring oshrun ./ring
}

"case_$1"
