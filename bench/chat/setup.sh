# shellcheck shell=bash
# shellcheck source=scripts/setup/model.sh
source "$WEIR_ROOT/scripts/setup/model.sh"
# shellcheck source=scripts/setup/chat.sh
source "$WEIR_ROOT/scripts/setup/chat.sh"
ensure_chat_libraries
ensure_chat_model q8
