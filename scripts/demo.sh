#!/usr/bin/env bash
# Builds the embedding server, searches with it, and puts it under load.
set -euo pipefail
# shellcheck source=scripts/setup/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup/common.sh"
# shellcheck source=scripts/setup/model.sh
source "$WEIR_ROOT/scripts/setup/model.sh"

(($# == 0)) || die "./run demo takes no arguments"
ensure_server_libraries
ensure_model
build_targets embedding_demo
exec "$WEIR_BUILD_DIR/bin/embedding_demo"
