# shellcheck shell=bash

# ensure_venv NAME PACKAGE==VERSION...
# Prints the folder of a virtual environment in the cache that has those packages. The arguments
# after NAME go to pip, and the environment is made again when they change.
ensure_venv() {
    local venv=$WEIR_CACHE_DIR/venv/$1
    shift
    mkdir -p "$venv" || die "cannot create $venv"
    (
        flock 9
        [[ -x $venv/bin/python && $(cat "$venv/installed" 2>/dev/null) == "$*" ]] && exit 0
        ensure_commands python3
        python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
        say "Installing with pip in $venv: $*"
        python3 -m venv --clear "$venv" >&2 || die "could not create $venv"
        "$venv/bin/python" -m pip install --quiet "$@" >&2 || die "pip could not install $*"
        # Written last, so that an interrupted installation is not taken for a whole one.
        echo "$*" >"$venv/installed"
    ) 9>"$venv.lock" || exit 1
    echo "$venv"
}

# What tools/abi.py runs. MPI's own header is needed to read the adapter's.
ensure_abi_tools() {
    ensure_commands python3 clang
    ensure_packages libopenmpi-dev openmpi-bin
}
