//! Links the `libweir.a` that CMake has built in `WEIR_LIBRARY_DIR`. Clippy needs none.

fn main() {
    println!("cargo::rerun-if-env-changed=WEIR_LIBRARY_DIR");
    if let Ok(folder) = std::env::var("WEIR_LIBRARY_DIR") {
        println!("cargo::rerun-if-changed={folder}/libweir.a");
        println!("cargo::rustc-link-search=native={folder}");
        println!("cargo::rustc-link-lib=static=weir");
    }
}
