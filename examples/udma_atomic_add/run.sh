#!/bin/sh
# Starts this machine's PEs of the udma_atomic_add example.
set -u
root=$(dirname "$0")/../..
. "$root/examples/utils/run_common.sh"

read_options "$@"
run_pes udma_atomic_add
