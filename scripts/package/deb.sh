# shellcheck shell=bash
# What Debian's policy asks of a package. These functions use the variables of package.sh.
# shellcheck disable=SC2154

declare -A debian_architectures=([x86_64]=amd64 [aarch64]=arm64)
maintainer="${DEBFULLNAME:-The Weir project} <${DEBEMAIL:-nobody@weir.invalid}>"

write_deb() {
    local root=$scratch/root libraries=lib/$arch-linux-gnu
    local name=weir_${version}_${debian_architectures[$arch]}.deb
    stage "$root/usr" "$libraries"
    chmod 644 "$root/usr/$libraries"/libweir.so.*
    write_deb_documents "$root/usr/share"
    write_deb_control "$root" "$root/usr/$libraries/libweir.so" "$root/usr/bin/weir-replay"
    dpkg-deb --root-owner-group -Zgzip --build "$root" "$scratch/$name" >/dev/null
    publish "$name"
}

# write_deb_documents SHARE_FOLDER
write_deb_documents() {
    local docs=$1/doc/weir
    cat >"$docs/copyright" <<END
Copyright $(date +%Y) The Weir project

Weir is under the Apache License, version 2.0. Its text is in
/usr/share/common-licenses/Apache-2.0.

The crates and the standard library that are compiled into Weir have their
notices in /usr/share/doc/weir/third-party.
END
    cat >"$docs/changelog" <<END
weir ($version) unstable; urgency=medium

  * CHANGELOG.md, beside this file, lists the changes.

 -- $maintainer  $(date --rfc-email)
END
    gzip --best --no-name "$docs/changelog" "$1"/man/man1/*
    install -D -m 644 "$WEIR_ROOT/scripts/package/lintian-overrides" "$1/lintian/overrides/weir"
}

# write_deb_control ROOT BINARY...
write_deb_control() {
    local control=$1/DEBIAN glibc
    glibc=$(readelf --version-info "${@:2}" | grep -o 'GLIBC_[0-9.]*' | sort --version-sort | tail -n 1)
    mkdir "$control"
    cat >"$control/control" <<END
Package: weir
Version: $version
Architecture: ${debian_architectures[$arch]}
Maintainer: $maintainer
Section: libdevel
Priority: optional
Installed-Size: $(du --summarize --apparent-size --block-size=1K "$1/usr" | cut -f 1)
Depends: libc6 (>= ${glibc#GLIBC_}), libgcc-s1 | libgcc1
Description: $(manifest_value description | sed 's/^The //')
 The shared and static libraries, the C and C++ headers, the files for CMake
 and pkg-config, and weir-replay, which plans capacity from a trace.
END
    echo "activate-noawait ldconfig" >"$control/triggers"
    echo "libweir ${version%%.*} weir (>= $version)" >"$control/shlibs"
    (cd "$1" && find usr -type f -print0 | sort -z | xargs -0 md5sum) >"$control/md5sums"
}
