# shellcheck shell=bash
# The steps that build and run tests.

# Rust's test runner has no watchdog of its own.
rust_watchdog=(timeout --foreground --verbose 600)

# cargo_suite NAME CARGO_TEST_ARGUMENT...
cargo_suite() {
    cargo test --locked --no-run "${@:2}"
    suite "$1" "${rust_watchdog[@]}" cargo test --locked --no-fail-fast "${@:2}"
}

step_rust() {
    ensure_cargo
    cargo_suite rust --profile checked

    local manifest sources
    find_sources sources Cargo.toml
    for manifest in "${sources[@]}"; do
        if [[ $manifest == */* ]] && grep -rqF --include '*.rs' '#[test]' "${manifest%/*}"; then
            cargo_suite "${manifest%/*}" --manifest-path "$manifest"
        fi
    done
}

step_loom() {
    ensure_cargo
    ensure_commands python3
    under_loom suite loom python3 scripts/test/loom.py "$CARGO_TARGET_DIR/loom/copy" "${WEIR_MODELS:-}"
}

# Older sanitizers cannot start under the wider address randomisation of newer kernels. Some
# containers forbid turning it off.
at_fixed_addresses() {
    if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}

run_ctest() {
    at_fixed_addresses ctest --test-dir "$WEIR_BUILD_DIR" --parallel "$(nproc)" --timeout 600 \
        --output-on-failure "$@"
}

# c_suite NAME
c_suite() {
    build_targets c_tests/all soak/all
    suite "$1" run_ctest --label-regex 'c_tests|soak'
}

step_c() { c_suite c; }

# use_sanitized_tree NAME SANITIZER
use_sanitized_tree() {
    WEIR_BUILD_DIR+=-$1
    WEIR_CMAKE_ARGS+=(-DWEIR_SANITIZE="$2" -DWEIR_BUILD_EXAMPLES=OFF -DWEIR_BUILD_BENCH=OFF)
}

# sanitized_suite NAME SANITIZER
sanitized_suite() {
    use_sanitized_tree "$@"
    c_suite "$1"
}

step_tsan() { sanitized_suite tsan thread; }

step_asan() { sanitized_suite asan address; }

step_adapters() {
    set_up_adapters
    build_targets adapters/all
    suite adapters run_ctest --label-regex adapters
}

step_examples() {
    set_up_examples_and_benchmarks
    build_targets all
    record ok "examples and benchmarks build"
    suite examples run_ctest --label-exclude 'c_tests|soak|adapters'
    ensure_python_tools
    suite bench pytest --verbose --tb=short -p no:cacheprovider bench/publish
}

step_build() {
    ensure_commands gcc g++ clang clang++:clang git make pkg-config doxygen dpkg-deb:dpkg
    ensure_python_tools
    set_up_adapters
    build_targets weir_shared weir_static weir_adapters c_tests/all
    export WEIR_BUILD_DIR
    suite build at_fixed_addresses pytest --verbose --tb=short -p no:cacheprovider build_tests
}
