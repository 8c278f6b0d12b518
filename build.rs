//! Link arguments that cargo does not give a shared library by itself, and the target's name.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Not `rustc-cdylib-link-arg`: cargo warns when the manifest does not list that crate type.
    println!("cargo::rustc-link-arg=-Wl,-soname,libweir.so.{}", env!("CARGO_PKG_VERSION_MAJOR"));
    // Weir's threads and thread-local destructors must outlive a `dlclose`.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
    // Cargo tells only this script, and tests/boundary.rs needs it to choose a C compiler.
    println!("cargo::rustc-env=WEIR_TARGET={}", std::env::var("TARGET").unwrap());
}
