# shellcheck shell=bash
# shellcheck source=scripts/setup/model.sh
source "$WEIR_ROOT/scripts/setup/model.sh"
ensure_server_libraries
ensure_model
