# weir-replay is a crate of its own, which links libweir.a as any host would.

set(weir_replay_file "${PROJECT_BINARY_DIR}/bin/weir-replay")
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*)
cmake_path(GET weir_static_file PARENT_PATH library_dir)
weir_cargo_options(bin release options folder)
add_custom_command(
  OUTPUT "${weir_replay_file}"
  COMMAND "${CMAKE_COMMAND}" -E env "WEIR_LIBRARY_DIR=${library_dir}"
          "${WEIR_CARGO}" rustc ${options}
  COMMAND "${CMAKE_COMMAND}" -E copy "${folder}/weir-replay" "${weir_replay_file}"
  DEPENDS ${sources} Cargo.toml Cargo.lock build.rs weir_static "${weir_static_file}"
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  COMMENT "Building weir-replay with cargo"
  USES_TERMINAL VERBATIM)
add_custom_target(weir_replay ALL DEPENDS "${weir_replay_file}")
if(WEIR_INSTALL)
  # A tree in which only the libraries were built can still install those.
  install(PROGRAMS "${weir_replay_file}" TYPE BIN OPTIONAL)
endif()

if(WEIR_BUILD_TESTS)
  add_executable(record_load tests/record_load.cpp)
  target_link_libraries(record_load PRIVATE weir::weir)
endif()
