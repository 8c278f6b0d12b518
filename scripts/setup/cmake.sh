# shellcheck shell=bash

# Every verb shares this tree, so nothing is built twice. Programs land in its bin/.
WEIR_BUILD_DIR=$(realpath -m "${WEIR_BUILD_DIR:-$WEIR_ROOT/build/release}")
# Set-up scripts append what they have found, as -DNAME=VALUE.
WEIR_CMAKE_ARGS=()

# CMake's notes go to configure.log in the tree, and its warnings and errors to the user.
configure_tree() {
    ensure_cargo
    ensure_commands c++:g++ cmake ninja:ninja-build
    mkdir -p "$WEIR_BUILD_DIR" || return
    cmake -S "$WEIR_ROOT" -B "$WEIR_BUILD_DIR" -G Ninja \
        -DWEIR_BUILD_TESTS=ON -DWEIR_BUILD_EXAMPLES=ON -DWEIR_BUILD_BENCH=ON -DWEIR_BUILD_REPLAY=ON \
        -DWEIR_CARGO="$(command -v cargo)" -DWEIR_CARGO_TARGET_DIR="$WEIR_ROOT/target" \
        -DWEIR_CARGO_PROFILE="${WEIR_CARGO_PROFILE:-release}" \
        "${WEIR_CMAKE_ARGS[@]}" >"$WEIR_BUILD_DIR/configure.log"
}

# build_targets TARGET...
build_targets() {
    configure_tree || die "could not configure $WEIR_BUILD_DIR"
    say "Building $*"
    cmake --build "$WEIR_BUILD_DIR" --parallel "$(nproc)" --target "$@" >&2 && return
    # A program whose libraries are missing has no target, and only these notes say what it needs.
    sed -n 's/^-- Skipping/note: the build skips/p' "$WEIR_BUILD_DIR/configure.log" >&2
    die "could not build $*"
}
