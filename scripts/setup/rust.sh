# shellcheck shell=bash

rustup_version=1.28.2
# Of rustup-init, by machine.
declare -gA rustup_sha256=(
    [x86_64]=20a06e644b0d9bd2fbdbfd52d42540bdde820ea7df86e92e533c073da0cdd43c
    [aarch64]=e3853c5a252fca15252d07cb23a1bdd9377a8c6f3efa01531109281ae47f841c
)

# manifest_value KEY: prints a text of Cargo.toml's first table.
manifest_value() { sed -n "/^$1 *= */{s/[^\"]*\"\(.*\)\"/\1/p;q}" "$WEIR_ROOT/Cargo.toml"; }

# Puts a cargo that is new enough on PATH: the user's, or else one installed in the cache.
ensure_cargo() {
    ensure_commands cc:build-essential
    local oldest
    oldest=$(manifest_value rust-version)
    have cargo || PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    cargo_is_at_least "$oldest" && return

    export RUSTUP_HOME=$WEIR_CACHE_DIR/rust/rustup CARGO_HOME=$WEIR_CACHE_DIR/rust/cargo
    PATH=$CARGO_HOME/bin:$PATH
    cargo_is_at_least "$oldest" && return

    local advice="install Rust $oldest or later, then try again: see https://rustup.rs"
    [[ -z ${WEIR_NO_INSTALL:-} ]] || die "$advice"
    say "Found no Rust $oldest or later; installing one in $WEIR_CACHE_DIR/rust"
    { (install_rust) && cargo_is_at_least "$oldest"; } || die "$advice"
}

install_rust() {
    local machine
    machine=$(uname -m)
    local sha256=${rustup_sha256[$machine]:-}
    [[ -n $sha256 ]] || die "the SHA-256 of Rust's installer for $machine is not known"
    local site=${RUSTUP_UPDATE_ROOT:-https://static.rust-lang.org/rustup}
    local installer=$WEIR_CACHE_DIR/rust/$rustup_version/rustup-init
    download "$site/archive/$rustup_version/$machine-unknown-linux-gnu/rustup-init" \
        "$installer" "$sha256"
    chmod +x "$installer" &&
        RUSTUP_INIT_SKIP_PATH_CHECK=yes "$installer" -y --no-modify-path --profile minimal >&2
}

cargo_is_at_least() {
    local version
    version=$(cargo --version 2>/dev/null) || return 1
    printf '%s\n' "$1" "${version#cargo }" | sort --version-sort --check=quiet
}

ensure_rust_linters() {
    ensure_cargo
    cargo fmt --version &>/dev/null && cargo clippy --version &>/dev/null && return
    local advice="install rustfmt and clippy, then try again: rustup component add rustfmt clippy"
    [[ -z ${WEIR_NO_INSTALL:-} ]] || die "$advice"
    say "Installing with rustup: rustfmt clippy"
    rustup component add rustfmt clippy >&2 || die "$advice"
}
