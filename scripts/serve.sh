#!/usr/bin/env bash
# Runs an example server in the foreground. Every argument but a first `chat` is a flag of it.
set -euo pipefail
# shellcheck source=scripts/setup/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup/common.sh"
# shellcheck source=scripts/setup/model.sh
source "$WEIR_ROOT/scripts/setup/model.sh"
# shellcheck source=scripts/setup/chat.sh
source "$WEIR_ROOT/scripts/setup/chat.sh"

if [[ ${1:-} == chat ]]; then
    shift
    ensure_chat_libraries
    ensure_chat_model_for "$@"
    build_targets chat_server
    exec "$WEIR_BUILD_DIR/bin/chat_server" "$@"
fi

ensure_server_libraries
# With these flags the downloaded model is not used.
[[ " $* " =~ \ (--model-dir[\ =]|--help\ |-h\ ) ]] || ensure_model
build_targets embedding_server
exec "$WEIR_BUILD_DIR/bin/embedding_server" "$@"
