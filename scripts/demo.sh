#!/usr/bin/env bash
# Builds an example server, shows what it does, and puts it under load.
set -euo pipefail
# shellcheck source=scripts/setup/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup/common.sh"
# shellcheck source=scripts/setup/model.sh
source "$WEIR_ROOT/scripts/setup/model.sh"
# shellcheck source=scripts/setup/chat.sh
source "$WEIR_ROOT/scripts/setup/chat.sh"

if [[ $* == chat ]]; then
    ensure_chat_libraries
    ensure_chat_model q8
    build_targets chat_demo chat_load
    exec "$WEIR_BUILD_DIR/bin/chat_demo"
fi

(($# == 0)) || die "./run demo takes 'chat' or no argument, and not '$*'"
ensure_server_libraries
ensure_model
build_targets embedding_demo
exec "$WEIR_BUILD_DIR/bin/embedding_demo"
