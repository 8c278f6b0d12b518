# shellcheck shell=bash
# The public traces are their publishers', and docs/performance.md credits them. Those that
# WEIR_TRACE_DIR lacks are downloaded into it.

ensure_traces() {
    local azure=https://raw.githubusercontent.com/Azure/AzurePublicDataset/b469a11/data
    local mooncake=https://raw.githubusercontent.com/kvcache-ai/Mooncake/3b5a594/FAST25-release
    export WEIR_TRACE_DIR=${WEIR_TRACE_DIR:-$WEIR_CACHE_DIR/traces}
    download "$azure/AzureLLMInferenceTrace_conv.csv" "$WEIR_TRACE_DIR/azure_conv.csv" \
        2f1e5b666d4e3055fdbba98598ce2ec307767b9064e03e2fa46676dbcc7d0bf8
    download "$azure/AzureLLMInferenceTrace_code.csv" "$WEIR_TRACE_DIR/azure_code.csv" \
        54e9a6d2a4bd06ba1e060304b900abbc74cbea53de96506e60fe5bb4f2277fb6
    download "$mooncake/traces/conversation_trace.jsonl" \
        "$WEIR_TRACE_DIR/mooncake_conversation.jsonl" \
        b8cbb061a85206d729d91cdc2981f43c9e0d99209dce588d3af5f7934408b9df
}

ensure_traces
# shellcheck source=bench/generator/vllm_peer/setup.sh
source "$WEIR_ROOT/bench/generator/vllm_peer/setup.sh"
ensure_vllm
