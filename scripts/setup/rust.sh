# shellcheck shell=bash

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

    say "Found no Rust $oldest or later; installing one in $WEIR_CACHE_DIR/rust"
    local installer=$WEIR_CACHE_DIR/rust/rustup-init
    local site=${RUSTUP_UPDATE_ROOT:-https://static.rust-lang.org/rustup}
    (download "$site/dist/$(uname -m)-unknown-linux-gnu/rustup-init" "$installer") &&
        chmod +x "$installer" &&
        RUSTUP_INIT_SKIP_PATH_CHECK=yes "$installer" -y --no-modify-path --profile minimal >&2
    cargo_is_at_least "$oldest" || die "install Rust $oldest or later: see https://rustup.rs"
}

cargo_is_at_least() {
    local version
    version=$(cargo --version 2>/dev/null) || return 1
    printf '%s\n' "$1" "${version#cargo }" | sort --version-sort --check=quiet
}

ensure_rust_linters() {
    ensure_cargo
    cargo fmt --version &>/dev/null && cargo clippy --version &>/dev/null && return
    say "Installing with rustup: rustfmt clippy"
    rustup component add rustfmt clippy >&2 || die "install rustfmt and clippy for your Rust"
}
