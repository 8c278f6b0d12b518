#!/usr/bin/env bash
# Runs the embedding server in the foreground. Every argument is a flag of the server.
set -euo pipefail
# shellcheck source=scripts/setup/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup/common.sh"
# shellcheck source=scripts/setup/model.sh
source "$WEIR_ROOT/scripts/setup/model.sh"

ensure_server_libraries
# With these flags the downloaded model is not used.
[[ " $* " =~ \ (--model-dir[\ =]|--help\ |-h\ ) ]] || ensure_model
build_targets embedding_server
exec "$WEIR_BUILD_DIR/bin/embedding_server" "$@"
