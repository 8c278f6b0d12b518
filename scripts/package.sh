#!/usr/bin/env bash
# Writes a tarball and a .deb of the release build, for machines that have no Rust.
set -euo pipefail
# shellcheck source=scripts/setup/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup/common.sh"

[[ $# -le 1 && ${1:-} != -* ]] || die "usage: ./run package [FOLDER]"
dist=$(realpath -m "${1:-$WEIR_ROOT/dist}")
version=$(manifest_value version)

# stage PREFIX: all that both packages hold.
stage() {
    local tree=$scratch/build docs=$1/share/doc/weir
    # The tree can be moved. /usr only lets the CMake package be found through the link /lib too.
    cmake -S "$WEIR_ROOT" -B "$tree" -G Ninja --log-level=WARNING \
        -DCMAKE_INSTALL_PREFIX=/usr -DCMAKE_INSTALL_LIBDIR=lib -DWEIR_BUILD_REPLAY=ON \
        -DWEIR_CARGO="$(command -v cargo)" -DWEIR_CARGO_TARGET_DIR="$WEIR_ROOT/target" >/dev/null
    cmake --build "$tree" >&2
    DESTDIR='' cmake --install "$tree" --prefix "$1" --strip >/dev/null
    install -D -m 644 -t "$docs/examples" "$WEIR_ROOT"/examples/hello.*
    python3 "$WEIR_ROOT/tools/licences.py" "$docs/third-party"
}

# write_tarball PREFIX
write_tarball() {
    local name
    name=weir-$version-linux-$(uname -m)
    tar --create --gzip --file "$scratch/$name.tar.gz" --sort=name --owner=0 --group=0 \
        --directory "$1" --transform "flags=r;s,^\.,$name," .
    publish "$name.tar.gz"
}

# write_deb ROOT
write_deb() {
    ensure_commands dpkg-deb:dpkg
    local architecture glibc name
    architecture=$(dpkg --print-architecture)
    name=weir_${version}_$architecture.deb
    glibc=$(readelf --version-info "$1/usr/lib/libweir.so" "$1/usr/bin/weir-replay" |
        grep -o 'GLIBC_[0-9.]*' | sort --version-sort | tail -n 1)
    mkdir "$1/DEBIAN"
    cat >"$1/DEBIAN/control" <<END
Package: weir
Version: $version
Architecture: $architecture
Maintainer: The Weir project
Section: libdevel
Priority: optional
Installed-Size: $(du --summarize --apparent-size --block-size=1K "$1/usr" | cut -f 1)
Depends: libc6 (>= ${glibc#GLIBC_}), libgcc-s1
Description: $(manifest_value description)
 The shared and static libraries, the C and C++ headers, the files for CMake
 and pkg-config, and weir-replay, which plans capacity from a trace.
END
    echo "activate-noawait ldconfig" >"$1/DEBIAN/triggers"
    echo "libweir ${version%%.*} weir (>= $version)" >"$1/DEBIAN/shlibs"
    ln -s LICENSE "$1/usr/share/doc/weir/copyright"
    dpkg-deb --root-owner-group -Zgzip --build "$1" "$scratch/$name" >/dev/null
    publish "$name"
}

# publish FILE: only a whole package reaches the folder.
publish() {
    mv "$scratch/$1" "$dist/"
    echo "$dist/$1"
}

ensure_cargo
ensure_commands cmake ninja:ninja-build python3
umask 022
mkdir -p "$dist" || die "cannot create $dist"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
stage "$scratch/root/usr"
write_tarball "$scratch/root/usr"
write_deb "$scratch/root"
