#!/usr/bin/env bash
# Writes the API reference as HTML, from the C and C++ headers. A warning is a failure.
set -euo pipefail
# shellcheck source=scripts/setup/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup/common.sh"

[[ $# -le 1 && ${1:-} != -* ]] || die "usage: ./run reference [FOLDER]"
ensure_commands doxygen python3
folder=$(realpath -m "${1:-$WEIR_ROOT/build/reference}")
mkdir -p "$folder" || die "cannot create $folder"
cd "$WEIR_ROOT"
WEIR_REFERENCE_DIR=$folder WEIR_VERSION=$(manifest_value version) doxygen tools/reference/Doxyfile
echo "$folder/index.html"
