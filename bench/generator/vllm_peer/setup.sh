# shellcheck shell=bash
# vLLM's scheduler needs no GPU and no model, but its environment takes 2.4 GB. So only a benchmark
# that runs it calls this, and the tests do not.

# Exports WEIR_VLLM_PYTHON, the Python in which vllm_engine.py can be imported.
ensure_vllm() {
    local env
    env=$(ensure_conda_env vllm python=3.13.16 pip=26.2.1 pytorch-cpu=2.14.1 numpy=2.5.4 \
        filelock=4.2.0 fsspec=2026.9.0 jinja2=3.1.6 markupsafe=3.0.4 mpmath=1.4.1 networkx=3.7 \
        optree=0.20.0 packaging=26.3 setuptools=84.0.0 sympy=1.14.0 typing_extensions=4.16.0) ||
        exit 1
    pip_into_conda_env "$env" "$WEIR_ROOT/bench/generator/vllm_peer/requirements.txt"
    export WEIR_VLLM_PYTHON=$env/bin/python VLLM_CACHE_ROOT=$env/vllm-cache
}
