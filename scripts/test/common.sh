# shellcheck shell=bash
# What the steps share.

# find_sources ARRAY PATTERN...: fills ARRAY with the project's files that have those names.
find_sources() {
    local pattern names=(-false)
    for pattern in "${@:2}"; do names+=(-o -name "$pattern"); done
    mapfile -t "$1" < <(
        find . -mindepth 1 -type d \
            \( -name '.*' ! -name .ci -o -name target -o -path ./build -o -path ./dist \
            -o -exec test -e '{}/CMakeCache.txt' -o -e '{}/pyvenv.cfg' \; \) -prune \
            -o -type f \( "${names[@]}" \) -printf '%P\n' | sort
    )
}

# Puts ruff, mypy and pytest on PATH, the last with cffi.
ensure_python_tools() {
    local venv
    venv=$(ensure_venv tools ruff==0.17.8 mypy==2.5.0 pytest==9.2.0 cffi==2.1.1)
    PATH=$venv/bin:$PATH
}

# under_loom COMMAND...
# Optimised, since loom runs each test thousands of times, but with assertions and without LTO.
under_loom() {
    RUSTFLAGS="--cfg loom" CARGO_TARGET_DIR=$CARGO_TARGET_DIR/loom \
        CARGO_PROFILE_RELEASE_LTO=false CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16 \
        CARGO_PROFILE_RELEASE_OPT_LEVEL=2 CARGO_PROFILE_RELEASE_DEBUG_ASSERTIONS=true "$@"
}

set_up_adapters() {
    local setup
    for setup in adapters/*/setup.sh adapters/*/tests/setup.sh; do
        # shellcheck source=/dev/null
        [[ ! -f $setup ]] || source "$setup"
    done
}

# A program whose libraries are missing is left out of the tree, and would go unchecked.
set_up_examples_and_benchmarks() {
    # shellcheck source=scripts/setup/model.sh
    source scripts/setup/model.sh
    ensure_server_libraries
    ensure_model
    ensure_server_test_tools
    # shellcheck source=scripts/setup/chat.sh
    source scripts/setup/chat.sh
    ensure_chat_libraries
    ensure_chat_test_tools
    set_up_adapters

    local setup
    for setup in bench/*/setup.sh; do
        # These fetch Triton or vLLM, which are large and only needed at run time.
        # shellcheck source=/dev/null
        [[ ! -f $setup || $setup =~ ^bench/(generator|replay|scheduler|sizing)/ ]] || source "$setup"
    done
}
