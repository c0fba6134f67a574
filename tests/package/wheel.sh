#!/usr/bin/env bash
# wheel.sh WHEEL: installs the wheel outside the checkout, and runs a ring in Python and in C.
set -euo pipefail
wheel=$(realpath "$1")
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset LD_LIBRARY_PATH PYTHONPATH

expect() {
    [[ $2 == "$1" ]] || { echo "FAILED: expected '$1', and got '$2'" >&2 && exit 1; }
}

python3 -m venv venv
export PATH=$work/venv/bin:$PATH
pip install --quiet --disable-pip-version-check --no-index "$wheel"
cp "$root/examples/python/ring.py" "$root/tests/package/consumer/ring.c" .
expect "[SUCCESS] The PEs add up to 6" "$(oshrun -np 4 python ring.py)"
oshcc -O2 ring.c -o ring
expect "0<-2 1<-0 2<-1" "$(oshrun -np 3 ./ring | sort | xargs)"
echo "${wheel##*/} installs, and runs programs in Python and C"
