# shellcheck shell=bash
# The steps for platforms other than this machine's. docs/platforms.md says what each one shows.

# shellcheck source=scripts/test/ports/setup.sh
source "$WEIR_ROOT/scripts/test/ports/setup.sh"

ports=$WEIR_ROOT/scripts/test/ports
compiled_targets=(aarch64-apple-darwin x86_64-pc-windows-msvc)

# use_port NAME
# The other Rust gets its own folder, so that neither rebuilds what the other has built.
use_port() {
    ensure_cross_rust
    ensure_commands python3
    export CARGO_TARGET_DIR=$WEIR_ROOT/target/ports CARGO_PROFILE_DEV_DEBUG=false
    WEIR_BUILD_DIR+=-$1
    WEIR_CMAKE_ARGS+=(-DWEIR_BUILD_{EXAMPLES,BENCH,REPLAY}"=OFF"
        -DWEIR_CARGO_TARGET_DIR="$CARGO_TARGET_DIR")
}

# port_rust_suite NAME TARGET
port_rust_suite() { cargo_suite "$1 rust" --lib --profile checked --target "$2"; }

# port_c_suite NAME [PATTERN_OF_TESTS_TO_LEAVE_OUT]
port_c_suite() {
    # The tests of limits fill the memory, which takes too long here. In the other test, Rust 1.85's
    # standard library cannot start a thread from one that is ending, and neither can Windows.
    local left_out='^limits[.]|works_while_its_thread_or_the_process_ends'
    build_targets weir_shared weir_static c_tests/all
    suite "$1 c" run_ctest --label-regex c_tests --exclude-regex "$left_out${2:+|$2}"
}

# cross_suites NAME [PATTERN_OF_TESTS_TO_LEAVE_OUT]
# Builds the libraries from the toolchain file NAME.cmake and tests them. Then it installs them, and
# runs a host that finds them there.
cross_suites() {
    local toolchain=$ports/$1.cmake prefix=$WEIR_BUILD_DIR/installed host=$WEIR_BUILD_DIR/host
    WEIR_CMAKE_ARGS+=(--toolchain "$toolchain")
    port_c_suite "$@"

    rm -rf "$prefix" "$host"
    cmake --install "$WEIR_BUILD_DIR" --prefix "$prefix" --strip >/dev/null
    cmake -S "$ports/host" -B "$host" -G Ninja --toolchain "$toolchain" \
        -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
    cmake --build "$host" >&2
    suite "$1 host" ctest --test-dir "$host" --timeout 120 --output-on-failure
}

# The part that needs no other toolchain, and so runs by default.
step_foreign() {
    ensure_rust_linters
    ensure_commands clang
    check "clippy: --cfg weir_portable" \
        cargo clippy --quiet --locked --lib -- -D warnings --cfg weir_portable
    local target language
    for target in "${compiled_targets[@]}"; do
        # Without the system's SDK there is no C++ library, but weir.h needs none.
        for language in c:c99 c++:c++17; do
            check "weir.h: $target, ${language#*:}" clang --target="$target" -ffreestanding \
                -nostdlibinc -x "${language%:*}" -std="${language#*:}" -Wall -Wextra -Werror \
                -Iinclude -c "$ports/registration.h" -o /dev/null
        done
    done
}

step_compiled() {
    use_port compiled
    local target
    # Later versions of clippy have taken back what this one says of shifts.
    local allowed=(-A clippy::precedence)
    for target in "${compiled_targets[@]}"; do
        check "clippy: $target" cargo clippy --quiet --locked --lib --tests --target "$target" \
            -- -D warnings "${allowed[@]}"
    done
}

step_portable() {
    use_port portable
    local target
    target=$(rustc -vV | sed -n 's/^host: //p')
    export RUSTFLAGS="--cfg weir_portable"
    port_rust_suite portable "$target"
    # This profile builds soonest, and has assertions.
    WEIR_CARGO_PROFILE=${WEIR_CARGO_PROFILE:-dev}
    WEIR_CMAKE_ARGS+=(-DWEIR_RUST_TARGET="$target")
    # These tests are about the CPU masks and priorities that only Linux's own path sets.
    port_c_suite portable 'timer_(keeps_what|does_not_keep)'
}

step_aarch64() {
    use_port aarch64
    ensure_commands aarch64-linux-gnu-g++:g++-aarch64-linux-gnu qemu-aarch64:qemu-user
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -cpu neoverse-n1"
    export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
    port_rust_suite aarch64 aarch64-unknown-linux-gnu
    # qemu aborts in this test, as in those of library/fork.c.
    cross_suites aarch64 timer_starts_again_in_a_child
}

step_windows() {
    use_port windows
    ensure_commands x86_64-w64-mingw32-g++-posix:g++-mingw-w64-x86-64-posix
    ensure_mingw_rust
    start_wine
    CARGO_TARGET_X86_64_PC_WINDOWS_GNU_LINKER=x86_64-w64-mingw32-gcc-posix \
        CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=wine \
        port_rust_suite windows x86_64-pc-windows-gnu
    cross_suites windows
}
