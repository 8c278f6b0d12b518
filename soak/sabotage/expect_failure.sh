#!/usr/bin/env bash
# expect_failure.sh LIBRARY FAULT PATTERN COMMAND...: passes if the sabotaged command fails, and
# what it prints matches the pattern.
set -uo pipefail
ulimit -c 0

output=$(LD_PRELOAD=$1 WEIR_SABOTAGE=$2 "${@:4}" 2>&1)
status=$?
printf '%s\n' "$output"
((status != 0)) && [[ $output =~ $3 ]]
