# shellcheck shell=bash
# The steps for platforms other than this machine's. docs/platforms.md says what each one shows.

# shellcheck source=scripts/test/ports/setup.sh
source "$WEIR_ROOT/scripts/test/ports/setup.sh"

ports=$WEIR_ROOT/scripts/test/ports

# use_port NAME [CARGO_PROFILE]
# The default profile builds soonest. The other Rust gets its own folder, so that neither rebuilds.
use_port() {
    ensure_cross_rust
    ensure_commands python3
    export CARGO_TARGET_DIR=$WEIR_ROOT/target/ports CARGO_PROFILE_DEV_DEBUG=false
    export WEIR_CARGO_PROFILE=${WEIR_CARGO_PROFILE:-${2:-dev}}
    WEIR_BUILD_DIR+=-$1
    WEIR_CMAKE_ARGS+=(-DWEIR_BUILD_{EXAMPLES,BENCH,REPLAY}"=OFF"
        -DWEIR_CARGO_TARGET_DIR="$CARGO_TARGET_DIR")
}

# port_suites NAME TARGET [PATTERN_OF_TESTS_TO_LEAVE_OUT]
port_suites() {
    # The tests of limits fill the memory, which takes too long here. In the other test, Rust 1.85's
    # standard library cannot start a thread from one that is ending.
    local left_out='^limits[.]|works_while_its_thread_or_the_process_ends'
    cargo_suite "$1 rust" --lib --profile "$WEIR_CARGO_PROFILE" --target "$2"
    build_targets weir_shared weir_static c_tests/all
    suite "$1 c" run_ctest --label-regex c_tests --exclude-regex "$left_out${3:+|$3}"
}

step_compiled() {
    use_port compiled
    ensure_commands clang
    local target language
    # Later versions of clippy have taken back what this one says of shifts.
    local allowed=(-A clippy::precedence)
    for target in aarch64-apple-darwin x86_64-pc-windows-msvc; do
        check "clippy: $target" \
            cargo clippy --quiet --locked --lib --tests --target $target -- -D warnings "${allowed[@]}"
        # Without the system's SDK there is no C++ library, but weir.h needs none.
        for language in c:c99 c++:c++17; do
            check "weir.h: $target, ${language#*:}" clang --target=$target -ffreestanding -nostdlibinc \
                -x "${language%:*}" -std="${language#*:}" -Wall -Wextra -Werror -Iinclude \
                -c "$ports/registration.h" -o /dev/null
        done
    done
}

step_portable() {
    use_port portable
    local target
    target=$(rustc -vV | sed -n 's/^host: //p')
    export RUSTFLAGS="--cfg weir_portable"
    WEIR_CMAKE_ARGS+=(-DWEIR_RUST_TARGET="$target")
    # These tests are about the CPU masks and priorities that only Linux's own path sets.
    port_suites portable "$target" 'timer_(keeps_what|does_not_keep)'
}

# These take long under an emulator. They play long histories on one thread, against
# code that is the same on every platform.
long_rust_tests=(--skip random_histories --skip overload_answers_most_in_time)

step_aarch64() {
    use_port aarch64
    ensure_commands aarch64-linux-gnu-g++:g++-aarch64-linux-gnu qemu-aarch64:qemu-user
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -cpu neoverse-n1"
    export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
    cargo_suite "aarch64 rust" --lib --profile checked --target aarch64-unknown-linux-gnu \
        -- "${long_rust_tests[@]}"
}
