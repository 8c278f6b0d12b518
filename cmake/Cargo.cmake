# Finds cargo, and turns one crate type of the library into a build rule.

set(WEIR_CARGO_PROFILE release CACHE STRING "Cargo profile: release, checked or dev")
set(WEIR_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds Weir")
set(WEIR_RUST_TARGET "$ENV{CARGO_BUILD_TARGET}" CACHE STRING "Rust's target triple, if not native")

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "Weir supports Linux only, not ${CMAKE_SYSTEM_NAME}.")
endif()
if(CMAKE_CROSSCOMPILING AND NOT WEIR_RUST_TARGET)
  message(FATAL_ERROR "To cross-compile Weir, name Rust's target, for example "
    "-DWEIR_RUST_TARGET=${CMAKE_SYSTEM_PROCESSOR}-unknown-linux-gnu.")
endif()

weir_read_manifest(rust-version weir_oldest_rust)
set(weir_rust_advice
  "Install Rust ${weir_oldest_rust} or later (see https://rustup.rs), "
  "or name its cargo with -DWEIR_CARGO=/path/to/cargo. "
  "Linking a packaged Weir with find_package needs no Rust: see docs/linking.md.")

find_program(WEIR_CARGO cargo
  PATHS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin"
  DOC "The cargo that builds Weir")
if(NOT WEIR_CARGO)
  message(FATAL_ERROR "Weir is written in Rust, and cargo was not found.\n" ${weir_rust_advice})
endif()
execute_process(COMMAND "${WEIR_CARGO}" --version
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  OUTPUT_VARIABLE weir_cargo_says ERROR_VARIABLE weir_cargo_says)
if(NOT weir_cargo_says MATCHES "cargo ([0-9]+\\.[0-9.]+)")
  message(FATAL_ERROR "${WEIR_CARGO} does not run. ${weir_cargo_says}\n" ${weir_rust_advice})
elseif(CMAKE_MATCH_1 VERSION_LESS weir_oldest_rust)
  message(FATAL_ERROR "Rust ${CMAKE_MATCH_1} is too old for Weir.\n" ${weir_rust_advice})
endif()

# weir_cargo_rule(<crate type> <cargo's name for the file> <output>)
#
# The crate type is chosen here because listing several in Cargo.toml would turn LTO off.
function(weir_cargo_rule crate_type artifact output)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/*")
  set(folder "${WEIR_CARGO_PROFILE}")
  if(folder STREQUAL "dev")
    set(folder debug)
  endif()
  set(target_options "")
  if(WEIR_RUST_TARGET)
    string(PREPEND folder "${WEIR_RUST_TARGET}/")
    set(target_options --target "${WEIR_RUST_TARGET}" -- "-Clinker=${CMAKE_C_COMPILER}")
  endif()
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${WEIR_CARGO}" rustc --package libweir --lib --locked --crate-type ${crate_type}
            --profile "${WEIR_CARGO_PROFILE}" --target-dir "${WEIR_CARGO_TARGET_DIR}"
            ${target_options}
    COMMAND "${CMAKE_COMMAND}" -E copy "${WEIR_CARGO_TARGET_DIR}/${folder}/${artifact}" "${output}"
    DEPENDS ${sources} Cargo.toml Cargo.lock build.rs
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    COMMENT "Building Weir with cargo (${crate_type}, ${WEIR_CARGO_PROFILE})"
    USES_TERMINAL VERBATIM)
endfunction()
