#!/usr/bin/env bash
# Runs the steps in scripts/test/, each to its end whatever happened before, and counts the results.
set -uo pipefail

# shellcheck source=scripts/setup/common.sh
source "$(dirname "$0")/setup/common.sh"
# shellcheck source=scripts/test/common.sh
source "$WEIR_ROOT/scripts/test/common.sh"
# shellcheck source=scripts/test/report.sh
source "$WEIR_ROOT/scripts/test/report.sh"
# shellcheck source=scripts/test/lint.sh
source "$WEIR_ROOT/scripts/test/lint.sh"
# shellcheck source=scripts/test/suites.sh
source "$WEIR_ROOT/scripts/test/suites.sh"
# shellcheck source=scripts/test/counts.sh
source "$WEIR_ROOT/scripts/test/counts.sh"
# shellcheck source=scripts/test/ports.sh
source "$WEIR_ROOT/scripts/test/ports.sh"
# shellcheck source=scripts/test/packages.sh
source "$WEIR_ROOT/scripts/test/packages.sh"

all_steps=(format lint foreign header abi c adapters examples counts tidy rust loom replay tsan asan
    valgrind build)
port_steps=(foreign compiled portable aarch64 windows packages)

usage() {
    cat <<'END'
Usage: ./run test [STEP...] [FILE...]

With no STEP, all of these run:

  format    rustfmt, clang-format, ruff format
  lint      clippy (also under --cfg loom), shellcheck, ruff, mypy
  foreign   weir.h for macOS and Windows, and clippy on the code that macOS takes
  header    include/weir.h is what src/ffi generates
  abi       the C headers only add to abi/baseline.txt
  rust      the Rust tests
  loom      the models that explore thread interleavings, whole and broken on purpose
  c         the C and C++ tests in c_tests/, and the quick forms of soak/
  adapters  the tests in adapters/, with real processes on loopback; installs MPI and gRPC
  replay    weir-replay, on small traces that its tests make
  examples  builds the examples and benchmarks, and runs their tests; fetches the models
  counts    instructions, allocations, clock reads and system calls on the hot paths
  tsan      c_tests/ and random calls under ThreadSanitizer
  asan      the same under AddressSanitizer, LeakSanitizer and UndefinedBehaviorSanitizer
  valgrind  the tests of misuse and lifetimes under Valgrind
  build     build_tests/: exports, headers, the manual's code, host projects, packages, set-up
  tidy      clang-tidy, on the given C and C++ FILEs or on all; runs beside the later steps

These run only when they are named, and `ports` names them all and `foreign`. They install Rust
from conda-forge in the cache (3 GB):

  compiled  clippy for macOS and for Windows with Microsoft's compiler
  portable  the Rust, C and C++ tests on this machine, with the code that macOS takes
  aarch64   the same tests for Linux on AArch64, under qemu; installs it and a cross compiler
  windows   the same tests for Windows with MinGW, under Wine; installs both
  packages  lintian, the packages for AArch64, the Conan recipe, and all of 1.0.0's examples;
            installs lintian, Conan, a cross compiler and qemu

WEIR_CARGO_PROFILE=checked tests a library that has assertions and is quick to rebuild.
WEIR_MODELS=TEXT runs only the loom models whose path contains TEXT.
END
}

steps=()
tidy_files=()
for argument in "$@"; do
    if [[ $argument == -h || $argument == --help ]]; then
        usage
        exit
    elif [[ $argument == ports ]]; then
        steps+=("${port_steps[@]}")
    elif [[ " ${all_steps[*]} ${port_steps[*]} " == *" $argument "* && $argument != *" "* ]]; then
        steps+=("$argument")
    elif [[ ${steps[*]} == *tidy* && -f $argument ]]; then
        tidy_files+=("$(realpath --relative-to "$WEIR_ROOT" "$argument")")
    else
        printf "run test: '%s' is neither a step nor a file after 'tidy'\n\n" "$argument" >&2
        usage >&2
        exit 2
    fi
done
((${#steps[@]})) || steps=("${all_steps[@]}")

cd "$WEIR_ROOT" || exit
# One folder for every crate and every CMake tree, so that cargo builds nothing twice.
export CARGO_TARGET_DIR=$WEIR_ROOT/target

start_report
for step in "${steps[@]}"; do
    if [[ $step == tidy ]]; then
        run_step set_up_tidy
        run_step_in_background tidy
    else
        run_step "$step"
    fi
done
finish_report
