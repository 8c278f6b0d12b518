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

# conda-forge has no standard library for MinGW, so this builds one from Rust's sources.
ensure_mingw_rust() {
    local target=x86_64-pc-windows-gnu
    local folder=$cross_rust/lib/rustlib/$target sources=$cross_rust/lib/rustlib/src/rust/library
    (
        flock 9
        [[ ! -d $folder/lib ]] || exit 0
        say "Building Rust's standard library for $target in $folder"
        rm -rf "$folder"
        mkdir -p "$folder/crate/src"
        cd "$folder/crate" || exit
        printf '[package]\nname = "empty"\nedition = "2021"\n[workspace]\n' >Cargo.toml
        touch src/lib.rs
        export RUSTC_BOOTSTRAP=1
        RUSTFLAGS="-Cembed-bitcode=yes -Copt-level=1" cargo build --quiet --release \
            -Zbuild-std=std,test --target $target --target-dir out
        mkdir lib
        mv out/$target/release/deps/*.rlib lib/
        rm lib/libempty-*
        local name
        for name in rsbegin rsend; do
            rustc --target $target --emit obj -O --cap-lints allow "$sources/rtstartup/$name.rs" \
                -o lib/$name.o
        done
        # This comes last, so that an interrupted build is not taken for a whole one.
        mv lib "$folder/lib"
        rm -rf "$folder/crate"
    ) 9>"$folder.lock"
}

# Starts Wine on a prefix in the build tree, and stops it when the calling shell ends. The user's
# own prefix and its server are left alone.
start_wine() {
    ensure_packages wine wine64
    export WINEPREFIX=$WEIR_BUILD_DIR/wine WINEDEBUG=-all
    # Otherwise Wine offers to download .NET and a browser, and adds entries to the user's menus.
    export WINEDLLOVERRIDES="mscoree,mshtml,winemenubuilder.exe="
    unset DISPLAY WAYLAND_DISPLAY
    say "Starting Wine in $WINEPREFIX, until this step ends"
    mkdir -p "$WINEPREFIX"
    trap 'wineserver --kill || true; wineserver --wait' EXIT
    # Wine's services inherit these streams, and a test that started them would never reach the end
    # of its output. If this shell is killed outright, the server ends once it has been idle so long.
    { wineserver --persistent=900 && wine wineboot; } </dev/null &>"$WINEPREFIX.log" ||
        die "Wine did not start: see $WINEPREFIX.log"
    local library=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
    [[ -f $library ]] || x86_64-w64-mingw32-gcc-posix -shared -o "$library" \
        "$WEIR_ROOT/scripts/test/ports/bcryptprimitives.def"
}
