//! Link arguments that cargo does not give a shared library by itself, and the target's name.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let major = env!("CARGO_PKG_VERSION_MAJOR");
    // Weir's threads and thread-local destructors must outlive a `dlclose`. macOS keeps a library
    // that has thread-local variables, and on Windows the library pins itself when it is loaded.
    let arguments = match var("CARGO_CFG_TARGET_OS").unwrap().as_str() {
        "linux" => vec![format!("-Wl,-soname,libweir.so.{major}"), "-Wl,-z,nodelete".into()],
        "macos" => vec![format!("-Wl,-install_name,@rpath/libweir.{major}.dylib")],
        _ => vec![],
    };
    for argument in arguments {
        // Not `rustc-cdylib-link-arg`: cargo warns when the manifest does not list that crate type.
        println!("cargo::rustc-link-arg={argument}");
    }
    // Cargo tells only this script, and tests/boundary.rs needs it to choose a C compiler.
    println!("cargo::rustc-env=WEIR_TARGET={}", var("TARGET").unwrap());
}
