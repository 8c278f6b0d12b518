#!/usr/bin/env bash
# Writes a tarball and a .deb of the release build, for machines that have no Rust.
set -euo pipefail
# shellcheck source=scripts/setup/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup/common.sh"
# shellcheck source=scripts/package/deb.sh
source "$WEIR_ROOT/scripts/package/deb.sh"

usage="usage: ./run package [--arch x86_64|aarch64] [FOLDER]"
arch=$(uname -m)
if [[ ${1:-} == --arch ]]; then
    [[ ${2:-} =~ ^(x86_64|aarch64)$ ]] || die "$usage"
    arch=$2
    shift 2
fi
[[ $# -le 1 && ${1:-} != -* ]] || die "$usage"
dist=$(realpath -m "${1:-$WEIR_ROOT/dist}")
version=$(manifest_value version)

# Sets the compilers up, and names in `strip` the program that strips their output.
ensure_toolchain() {
    ensure_cargo
    strip="strip"
    [[ $arch != "$(uname -m)" ]] || return 0
    local debian_name=${arch//_/-}-linux-gnu
    strip=$arch-linux-gnu-strip
    ensure_commands "$arch-linux-gnu-gcc:gcc-$debian_name"
    local target=$arch-unknown-linux-gnu
    [[ ! -d $(rustc --print target-libdir --target "$target") ]] || return 0
    [[ $arch == aarch64 ]] || die "Rust lacks a standard library: run rustup target add $target"
    # shellcheck source=scripts/test/ports/setup.sh
    source "$WEIR_ROOT/scripts/test/ports/setup.sh"
    ensure_cross_rust
}

# stage PREFIX LIBRARY_FOLDER: all that both packages hold. Only the first call has to build.
stage() {
    local tree=$scratch/build docs=$1/share/doc/weir
    # The tree can be moved. /usr only lets the CMake package be found through the link /lib too.
    # The user's own flags are left out, because they could tie a package to this machine.
    CFLAGS='' LDFLAGS='' cmake -S "$WEIR_ROOT" -B "$tree" -G Ninja --log-level=WARNING \
        -DCMAKE_TOOLCHAIN_FILE="$WEIR_ROOT/scripts/package/toolchain.cmake" --no-warn-unused-cli \
        -DWEIR_PACKAGE_ARCH="$arch" -DCMAKE_SYSROOT="$sysroot" \
        -DCMAKE_INSTALL_PREFIX=/usr -DCMAKE_INSTALL_LIBDIR="$2" -DWEIR_BUILD_REPLAY=ON \
        -DWEIR_CARGO="$(command -v cargo)" -DWEIR_CARGO_TARGET_DIR="$WEIR_ROOT/target" >/dev/null
    cmake --build "$tree" >&2
    DESTDIR='' cmake --install "$tree" --prefix "$1" --strip >/dev/null
    "$strip" "$1/bin/weir-replay"
    install -D -m 644 -t "$docs/examples" "$WEIR_ROOT"/examples/hello.*
    install -m 644 -t "$docs" "$WEIR_ROOT/CHANGELOG.md"
    install -D -m 644 -t "$1/share/man/man1" "$WEIR_ROOT/scripts/package/weir-replay.1"
    python3 "$WEIR_ROOT/tools/licences.py" "$docs/third-party" "$WEIR_ROOT/replay"
}

write_tarball() {
    local name=weir-$version-linux-$arch
    stage "$scratch/$name" lib
    tar --create --gzip --file "$scratch/$name.tar.gz" --sort=name --owner=0 --group=0 \
        --directory "$scratch" "$name"
    publish "$name.tar.gz"
}

# publish FILE: only a whole package reaches the folder.
publish() {
    mv "$scratch/$1" "$dist/"
    echo "$dist/$1"
}

ensure_toolchain
ensure_commands cmake ninja:ninja-build python3 dpkg-deb:dpkg
sysroot=${WEIR_SYSROOT:-$(ensure_sysroot "$arch")} ||
    die "found no glibc 2.17 to link with. WEIR_SYSROOT=/ links with this machine's glibc instead."
[[ -d $sysroot ]] || die "WEIR_SYSROOT is $sysroot, which is not a folder"
sysroot=$(realpath "$sysroot")
umask 022
mkdir -p "$dist" || die "cannot create $dist"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
write_tarball
write_deb
