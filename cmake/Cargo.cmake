# Finds cargo, and turns one crate type of the library into a build rule.

set(WEIR_CARGO_PROFILE release CACHE STRING "Cargo profile: release, checked or dev")
set(WEIR_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds Weir")
set(WEIR_RUST_TARGET "$ENV{CARGO_BUILD_TARGET}" CACHE STRING "Rust's target triple, to override")

include("${CMAKE_CURRENT_LIST_DIR}/Toolchain.cmake")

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

# weir_cargo_options(<crate type> <profile> <result: options> <result: folder of the outputs>)
#
# The options end a command `cargo rustc`.
function(weir_cargo_options crate_type profile options_result folder_result)
  set(options --locked --profile "${profile}" --target-dir "${WEIR_CARGO_TARGET_DIR}")
  string(REGEX REPLACE "^dev$" debug folder "${profile}")
  if(WEIR_RUST_TARGET)
    string(PREPEND folder "${WEIR_RUST_TARGET}/")
    list(APPEND options --target "${WEIR_RUST_TARGET}")
  endif()
  weir_linker_options(${crate_type} linker_options)
  set(${options_result} ${options} ${linker_options} PARENT_SCOPE)
  set(${folder_result} "${WEIR_CARGO_TARGET_DIR}/${folder}" PARENT_SCOPE)
endfunction()

# weir_cargo_rule(<crate type> [<cargo's name for a file> <output>]...)
#
# The crate type is chosen here because listing several in Cargo.toml would turn LTO off.
function(weir_cargo_rule crate_type)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/*")
  weir_cargo_options(${crate_type} "${WEIR_CARGO_PROFILE}" options folder)
  set(files ${ARGN})
  set(outputs "")
  set(copies "")
  while(files)
    list(POP_FRONT files artifact output)
    list(APPEND outputs "${output}")
    list(APPEND copies COMMAND "${CMAKE_COMMAND}" -E copy "${folder}/${artifact}" "${output}")
  endwhile()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND "${WEIR_CARGO}" rustc --package libweir --lib --crate-type ${crate_type} ${options}
    ${copies}
    DEPENDS ${sources} Cargo.toml Cargo.lock build.rs
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    COMMENT "Building Weir with cargo (${crate_type}, ${WEIR_CARGO_PROFILE})"
    USES_TERMINAL VERBATIM)
endfunction()
