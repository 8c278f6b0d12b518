# shellcheck shell=bash

# Puts promtool on PATH. Debian's prometheus package has it, but installing that would start a
# service, so the package is only unpacked.
ensure_promtool() {
    ! have promtool || return 0
    local folder=$WEIR_CACHE_DIR/promtool
    if [[ ! -x $folder/promtool ]]; then
        have apt-get || die "put promtool, from Prometheus, on PATH"
        say "Unpacking promtool from Debian's prometheus package into $folder"
        (unpack_promtool "$folder") || die "could not get promtool; put one on PATH"
    fi
    PATH=$folder:$PATH
}

unpack_promtool() {
    local scratch
    mkdir -p "$1" && scratch=$(mktemp -d "$1/scratch.XXXXXX") && cd "$scratch" || return
    # Package lists of its own, so that it needs no root where the system's are missing or stale.
    local apt=(apt-get -qq -o "Dir::State::lists=$scratch" -o "Dir::Cache=$scratch"
        -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update >&2 || true
    "${apt[@]}" download prometheus >&2 && dpkg-deb --extract prometheus_*.deb files &&
        mv files/usr/bin/promtool "$1"
    rm -rf "$scratch"
    [[ -x $1/promtool ]]
}
