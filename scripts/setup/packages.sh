# shellcheck shell=bash
# System packages. Scripts name them as Debian does, and apt installs them. On a system without apt
# the user is told what to install.

# What a Debian package holds, for the packages whose names do not say.
declare -gA package_contents=(
    [build-essential]="a C compiler and linker"
    [g++]="a C++ compiler"
    [libboost-dev]="the headers of Boost 1.74 or later"
    [libcaf-dev]="the C++ Actor Framework, with headers"
    [libclang-rt-dev]="LLVM's compiler-rt"
    [libconcurrentqueue-dev]="moodycamel's concurrentqueue"
    [libgomp1]="GCC's OpenMP library"
    [libgrpc++-dev]="gRPC 1.39 or later for C++, with headers"
    [libicu-dev]="ICU, with headers"
    [libomp-dev]="LLVM's OpenMP library"
    [libopenmpi-dev]="Open MPI, with headers"
    [libprotobuf-dev]="Protocol Buffers, with headers"
    [libtbb-dev]="oneTBB, with headers"
    [ninja-build]="Ninja"
    [nlohmann-json3-dev]="nlohmann's JSON for Modern C++"
    [openmpi-bin]="Open MPI's mpirun"
    [protobuf-compiler]="protoc"
    [protobuf-compiler-grpc]="gRPC's plugins for protoc"
    [python3-venv]="Python's modules venv and ensurepip"
    [zlib1g-dev]="zlib, with headers"
)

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
# For libraries, which only the package manager can vouch for. Without apt it names them and goes
# on, since they may well be there.
ensure_packages() {
    if ! have apt-get; then
        say "If your system lacks any of these, install it:$(list_packages "$@")"
        return
    fi
    local package missing=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    install_packages "${missing[@]}"
}

list_packages() {
    local package
    for package in "$@"; do
        printf '\n      %s (on Debian: %s)' "${package_contents[$package]:-$package}" "$package"
    done
}

install_packages() {
    (($#)) || return 0
    have apt-get || die "install these with your package manager, then try again:$(list_packages "$@")"
    local advice="install these packages, then try again: sudo apt-get install $*"
    [[ -z ${WEIR_NO_INSTALL:-} ]] || die "$advice"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
    if (($(id -u) != 0)); then
        { have sudo && may_use_sudo "$@"; } || die "$advice"
        apt=(sudo "${apt[@]}")
    fi
    say "Installing with apt-get: $*"
    # One unreachable source fails the update, though the others may have all that we need.
    "${apt[@]}" update >&2 || true
    "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null || die "$advice"
}

# may_use_sudo PACKAGE...
# It asks on the terminal itself, because the standard streams may be a pipe's or a log's.
may_use_sudo() {
    [[ -z ${WEIR_USE_SUDO:-} ]] || return 0
    if ! (: </dev/tty) 2>/dev/null; then
        say "There is no terminal on which to ask before using sudo. WEIR_USE_SUDO=1 allows it."
        return 1
    fi
    local answer
    printf 'Use sudo to install %s with apt-get? [y/N] ' "$*" >/dev/tty
    read -r answer </dev/tty && [[ ${answer,,} =~ ^y(es)?$ ]]
}
