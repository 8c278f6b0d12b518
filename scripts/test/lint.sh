# shellcheck shell=bash
# The steps that read the sources and run nothing of Weir's.

step_format() {
    ensure_rust_linters
    ensure_commands clang-format
    ensure_python_tools

    local manifest sources
    find_sources sources Cargo.toml
    for manifest in "${sources[@]}"; do
        check "rustfmt: $manifest" cargo fmt --check --manifest-path "$manifest"
    done
    # Versions disagree on details, and the sources follow version 14. weir.h is generated from src/.
    find_sources sources '*.c' '*.h' '*.cpp' '*.hpp'
    mapfile -t sources < <(printf '%s\n' "${sources[@]}" | grep -Ev '^(include/weir.h$|src/)')
    check clang-format "$(command -v clang-format-14 || echo clang-format)" --dry-run --Werror \
        "${sources[@]}"
    check "ruff format" ruff format --diff
}

step_lint() {
    ensure_rust_linters
    ensure_commands shellcheck
    ensure_python_tools

    local file sources clippy=(cargo clippy --quiet --locked --all-targets)
    find_sources sources Cargo.toml
    for file in "${sources[@]}"; do
        local options=(--manifest-path "$file")
        # As the examples build their shims, so that the two share the many build scripts and macros.
        [[ ! $file =~ /([a-z]+)_shim/ ]] ||
            options+=(--release --target-dir "$WEIR_CACHE_DIR/${BASH_REMATCH[1]}-shim")
        check "clippy: $file" "${clippy[@]}" "${options[@]}" -- -D warnings
    done
    check "clippy: --cfg loom" under_loom "${clippy[@]}" --release -- -D warnings

    find_sources sources '*.sh' run
    check shellcheck shellcheck "${sources[@]}"
    check ruff ruff check
    # One at a time, because scripts in different folders may share a name.
    find_sources sources '*.py'
    for file in "${sources[@]}"; do
        [[ $file =~ (^|[/_])tests?[/_.] ]] || check "mypy: $file" mypy "$file"
    done
}

step_header() {
    ensure_cargo
    check "include/weir.h is up to date" \
        cargo run --quiet --locked --manifest-path tools/header/Cargo.toml -- --check
}

step_abi() {
    ensure_abi_tools
    check "the C ABI keeps its baseline" python3 tools/abi.py
}

step_set_up_tidy() {
    ensure_commands clang-tidy
    set_up_examples_and_benchmarks
    # An adapter may include headers that its build generates.
    build_targets weir_adapters
}

# Reads tidy_files, which test.sh sets.
# shellcheck disable=SC2154
step_tidy() {
    local sources=("${tidy_files[@]}")
    ((${#sources[@]})) || find_sources sources '*.c' '*.cpp'

    local file
    for file in "${sources[@]}"; do
        (($(jobs -pr | wc -l) < $(nproc))) || wait -n
        # A file that the tree does not build borrows a neighbour's flags, which may lack include/.
        check "clang-tidy: $file" clang-tidy --quiet -p "$WEIR_BUILD_DIR" \
            --extra-arg="-I$WEIR_ROOT/include" --extra-arg=-Wno-unknown-warning-option "$file" &
    done
    wait
}
