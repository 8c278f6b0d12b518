# shellcheck shell=bash
# shellcheck source=bench/generator/vllm_peer/setup.sh
source "$WEIR_ROOT/bench/generator/vllm_peer/setup.sh"
ensure_vllm
