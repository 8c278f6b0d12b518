#!/usr/bin/env bash
# Builds weir-replay and runs it. Every argument is one of that program's.
set -euo pipefail
# shellcheck source=scripts/setup/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup/common.sh"

build_targets weir_replay
exec "$WEIR_BUILD_DIR/bin/weir-replay" "$@"
