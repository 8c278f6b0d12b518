# shellcheck shell=bash
# Source this file for every set-up function. They talk on stderr; stdout is for their results.

WEIR_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
WEIR_CACHE_DIR=$(realpath -m "${WEIR_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/weir}")

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

have() { command -v "$1" >/dev/null; }

# shellcheck source=scripts/setup/packages.sh
source "$WEIR_ROOT/scripts/setup/packages.sh"
# shellcheck source=scripts/setup/download.sh
source "$WEIR_ROOT/scripts/setup/download.sh"
# shellcheck source=scripts/setup/rust.sh
source "$WEIR_ROOT/scripts/setup/rust.sh"
# shellcheck source=scripts/setup/python.sh
source "$WEIR_ROOT/scripts/setup/python.sh"
# shellcheck source=scripts/setup/conda.sh
source "$WEIR_ROOT/scripts/setup/conda.sh"
# shellcheck source=scripts/setup/promtool.sh
source "$WEIR_ROOT/scripts/setup/promtool.sh"
# shellcheck source=scripts/setup/cmake.sh
source "$WEIR_ROOT/scripts/setup/cmake.sh"
