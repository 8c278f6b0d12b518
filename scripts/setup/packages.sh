# shellcheck shell=bash

# ensure_commands COMMAND[:PACKAGE]...
# Installs the Debian package (by default of the same name) of each command that is not on PATH.
ensure_commands() {
    local entry missing=()
    for entry in "$@"; do
        have "${entry%%:*}" || missing+=("${entry#*:}")
    done
    install_packages "${missing[@]}"
}

# ensure_packages PACKAGE...
# For libraries, which only the package manager can vouch for. Without dpkg it names them and goes
# on, since they may well be there.
ensure_packages() {
    if ! have dpkg-query; then
        say "This needs your system's equivalents of these Debian packages: $*"
        return
    fi
    local package missing=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    install_packages "${missing[@]}"
}

install_packages() {
    (($#)) || return 0
    have apt-get || die "install your system's equivalents of these Debian packages: $*"
    local advice="install these packages, then try again: sudo apt-get install $*"
    [[ -z ${WEIR_NO_INSTALL:-} ]] || die "$advice"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
    if (($(id -u) != 0)); then
        have sudo || die "$advice"
        apt=(sudo "${apt[@]}")
    fi
    say "Installing with apt-get: $*"
    # One unreachable source fails the update, though the others may have all that we need.
    "${apt[@]}" update >&2 || true
    "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null || die "$advice"
}
