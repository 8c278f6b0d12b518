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
    ensure_commands python3
    build_targets c_tests/all soak/all
    suite "$1" run_ctest --label-regex 'c_tests|soak'
}

step_c() {
    c_suite c
    # In the release library an overflow would pass unseen.
    cargo rustc --quiet --locked --lib --profile checked --crate-type cdylib
    local part
    for part in misuse lifetimes; do
        check "c: $part, with overflow checks and assertions" \
            env LD_PRELOAD="$CARGO_TARGET_DIR/checked/libweir.so" "$WEIR_BUILD_DIR/bin/test_$part"
    done
}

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

# The sanitizers see only the host's code. Valgrind sees the library's too, as it is shipped.
step_valgrind() {
    ensure_commands python3 valgrind
    build_targets c_tests/all
    # The tests have a malloc of their own, which goes on to the one that Valgrind watches.
    # Optimised Rust branches on the unused bytes of an enum, to no effect, so that check is off.
    local valgrind=(valgrind --quiet --error-exitcode=1 --fair-sched=yes --leak-check=full
        --show-leak-kinds=definite --errors-for-leak-kinds=definite
        --soname-synonyms=somalloc=nouserintercepts --undef-value-errors=no)
    local fault part test bin=$WEIR_BUILD_DIR/bin
    for fault in leak use_after_free; do
        check "valgrind: planted_${fault}_is_reported" \
            is_reported "${valgrind[@]}" "$bin/planted_fault" "$fault"
    done
    for part in misuse lifetimes; do
        # These few repeat themselves or fork too often for it.
        for test in $("$bin/test_$part" --list | grep -Ev 'extreme|exception|ticket|heap'); do
            (($(jobs -pr | wc -l) < $(nproc))) || wait -n
            check "valgrind: $part.$test" "${valgrind[@]}" "$bin/test_$part" "$test" &
        done
    done
    wait
}

# is_reported VALGRIND_COMMAND...
is_reported() {
    local report
    ! report=$("$@" 2>&1) && grep -E 'definitely lost|Invalid read' <<<"$report"
}

step_adapters() {
    set_up_adapters
    build_targets adapters/all
    suite adapters run_ctest --label-regex adapters
}

step_replay() {
    ensure_python_tools
    build_targets weir_replay record_load
    export WEIR_BUILD_DIR
    suite replay pytest --verbose --tb=short -p no:cacheprovider replay/tests
}

step_examples() {
    set_up_examples_and_benchmarks
    ensure_promtool
    [[ -n ${WEIR_CHROMIUM:-} ]] || ensure_commands chromium
    build_targets all
    record ok "examples and benchmarks build"
    suite examples run_ctest --label-exclude 'c_tests|soak|adapters'
    ensure_python_tools
    suite bench pytest --verbose --tb=short -p no:cacheprovider bench/publish
}

step_build() {
    ensure_commands gcc g++ clang clang++:clang git make pkg-config doxygen dpkg-deb:dpkg
    ensure_promtool
    ensure_python_tools
    ensure_sysroot "$(uname -m)" >/dev/null
    ensure_old_libgcc >/dev/null
    set_up_adapters
    build_targets weir_shared weir_static weir_adapters c_tests/all
    # On a narrow line, pytest leaves out why it has skipped a test.
    export WEIR_BUILD_DIR COLUMNS=250
    suite build at_fixed_addresses pytest --verbose --tb=short -p no:cacheprovider build_tests
}
