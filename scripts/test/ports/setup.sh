# shellcheck shell=bash
# The toolchains for other platforms.

# Puts a Rust on PATH that has the standard library of each target. It is the oldest Rust that Weir
# supports, so these steps check that promise too.
ensure_cross_rust() {
    local version=1.85.1
    ensure_commands cc:build-essential
    cross_rust=$(ensure_conda_env ports {rust,rust-src}=$version \
        rust-std-{aarch64-unknown-linux-gnu,aarch64-apple-darwin,x86_64-pc-windows-msvc}=$version)
    PATH=$cross_rust/bin:$PATH
    # conda's Rust would otherwise link build scripts with conda's compiler.
    export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=cc
}
