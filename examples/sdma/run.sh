#!/bin/sh
# Starts this machine's PEs of the sdma example.
set -u
root=$(dirname "$0")/../..
. "$root/examples/utils/run_common.sh"

type=int table= more_usage='
  -type TYPE      int, uint8, int64 or fp32 (int)
  -pe_table LIST  a device for each PE, such as 4,5'

take_option() {
    case $1 in
    -type) type=$(printf %s "$2" | tr '[:upper:]' '[:lower:]') ;;
    -pe_table) table=$2 ;;
    *) false ;;
    esac
}

read_options "$@"
case $pes in 2 | 4 | 8) ;; *) refuse "-pes is '$pes'; give 2, 4 or 8" ;; esac
case $type in
int | uint8 | int64 | fp32) ;;
*) refuse "-type is '$type'; give int, uint8, int64 or fp32" ;;
esac
run_pes sdma "$type" "$table"
