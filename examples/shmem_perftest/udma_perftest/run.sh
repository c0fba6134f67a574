#!/bin/sh
# Runs udma_perftest, which takes all the options and writes to output/ in the current folder.
set -u
root=$(dirname "$0")/../../..
. "$root/examples/utils/run_common.sh"

find_program udma_perftest
exec "$program" "$@"
