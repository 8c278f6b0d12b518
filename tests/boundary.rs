//! Checks the C boundary from `cargo test` alone: a C program is compiled against the header,
//! linked to the shared library, and run. The thorough tests of the C API are in `c_tests/`.
#![cfg(all(target_os = "linux", not(loom)))]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const SONAME: &str = concat!("libweir.so.", env!("CARGO_PKG_VERSION_MAJOR"));

/// Returns what the command printed. It must succeed.
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{complaints}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

/// The manifest lists no shared library, so cargo has built none for its tests. This builds one
/// in the profile `checked`, which has no LTO and is shared with `./run test`.
fn build_library(target_dir: &Path) -> PathBuf {
    let messages = run(Command::new(env!("CARGO"))
        .current_dir(ROOT)
        .args(["rustc", "--locked", "--lib", "--crate-type=cdylib", "--profile=checked"])
        .args(["--message-format=json-render-diagnostics", "--target-dir"])
        .arg(target_dir));
    let library = messages.split('"').find(|text| text.ends_with("/libweir.so"));
    library.expect("cargo names the library that it built").into()
}

fn c_compiler() -> Command {
    cc::Build::new()
        .cargo_metadata(false)
        .host(env!("WEIR_TARGET"))
        .target(env!("WEIR_TARGET"))
        .opt_level(0)
        .std("c99")
        .warnings_into_errors(true)
        .include(Path::new(ROOT).join("include"))
        .get_compiler()
        .to_command()
}

#[test]
fn a_c_program_runs_against_the_header_and_the_library() {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (library, program) = (scratch.join(SONAME), scratch.join("boundary"));
    fs::copy(build_library(scratch.parent().unwrap()), &library).unwrap();

    let source = Path::new(ROOT).join("tests/boundary.c");
    run(c_compiler().arg(source).arg(&library).arg("-o").arg(&program));

    let printed = run(Command::new(program).env("LD_LIBRARY_PATH", scratch));
    assert_eq!(printed, concat!("weir ", env!("CARGO_PKG_VERSION"), "\n"));
}
