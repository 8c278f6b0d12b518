#!/usr/bin/env bash
# Records in abi/baseline.txt what has been added to the C ABI. It refuses any other change.
set -euo pipefail
# shellcheck source=scripts/setup/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup/common.sh"

(($# == 0)) || die "./run abi takes no arguments"
ensure_abi_tools
exec python3 "$WEIR_ROOT/tools/abi.py" --update
