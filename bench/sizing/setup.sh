# shellcheck shell=bash
# shellcheck source=bench/scheduler/setup.sh
source "$WEIR_ROOT/bench/scheduler/setup.sh"
