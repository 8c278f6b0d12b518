# shellcheck shell=bash

# ensure_conda_env NAME PACKAGE=VERSION...
# Prints the folder of an environment in the cache that has those packages from conda-forge. The
# environment is made again when the arguments change. Nothing activates it: run its bin/ directly.
ensure_conda_env() {
    local env=$WEIR_CACHE_DIR/conda/$1
    shift
    mkdir -p "$WEIR_CACHE_DIR/conda" || die "cannot create $WEIR_CACHE_DIR/conda"
    (
        flock 9
        [[ $(cat "$env/installed" 2>/dev/null) != "$*" ]] || exit 0
        local conda
        conda=$(find_conda) || exit 1
        say "Installing from conda-forge with $(basename "$conda") in $env: $*"
        rm -rf "$env"
        CONDA_PKGS_DIRS=$WEIR_CACHE_DIR/conda/packages "$conda" create --yes --quiet \
            --prefix "$env" --override-channels --channel conda-forge "$@" >&2 ||
            die "$conda could not install $*"
        # Written last, so that an interrupted installation is not taken for a whole one.
        echo "$*" >"$env/installed"
    ) 9>"$env.lock" || exit 1
    echo "$env"
}

# pip_into_conda_env FOLDER REQUIREMENTS
# Adds exactly the packages that a requirements file lists, and none that they depend on.
pip_into_conda_env() {
    local env=$1 requirements=$2
    (
        flock 9
        ! cmp --silent "$requirements" "$env/requirements.txt" || exit 0
        say "Installing with pip in $env: what $requirements lists"
        "$env/bin/python" -m pip install --quiet --root-user-action ignore --no-deps \
            --only-binary :all: --requirement "$requirements" >&2 ||
            die "pip could not install what $requirements lists"
        cp "$requirements" "$env/requirements.txt"
    ) 9>"$env.lock" || exit 1
}

find_conda() {
    local name
    # A shell that has run `conda init` has these as functions, and their programs in variables.
    for name in micromamba "${MAMBA_EXE:-mamba}" "${CONDA_EXE:-conda}"; do
        type -P "$name" && return
    done
    die "this needs packages from conda-forge, and no program to install them is on PATH." \
        "Install micromamba, mamba or conda, and try again. micromamba is one file and needs no" \
        "root: see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
}

# ensure_sysroot x86_64|aarch64
# Prints a folder that holds glibc 2.17 for that processor. What links with it runs on any later one.
ensure_sysroot() {
    local env
    env=$(ensure_conda_env "sysroot-$1" "sysroot_linux-${1/x86_64/64}=2.17") || exit 1
    echo "$env/$1-conda-linux-gnu/sysroot"
}

# Prints a folder that holds a libgcc_s which loads on glibc 2.17. This machine's needs a later one.
ensure_old_libgcc() {
    local env
    env=$(ensure_conda_env libgcc libgcc=16.2.0) || exit 1
    echo "$env/lib"
}
