# The library `example_common`: what examples of any kind share.
add_library(example_common STATIC cores.cpp)
target_include_directories(example_common PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/..")

set(WEIR_CACHE_DIR "${PROJECT_BINARY_DIR}/cache" CACHE PATH "Downloads, and builds to share")

# weir_add_rust_shim(<name>)
# Makes the crate in the folder <name> a library of that name. Its dependencies are slow to compile,
# so all checkouts share cargo's folder. The metadata keeps cargo from taking another checkout's
# build of the crate itself for this one's.
function(weir_add_rust_shim name)
  string(REPLACE "_" "-" target_dir "${name}")
  set(target_dir "${WEIR_CACHE_DIR}/${target_dir}")
  set(archive "${CMAKE_CURRENT_BINARY_DIR}/lib${name}.a")
  add_custom_command(
    OUTPUT "${archive}"
    COMMAND "${WEIR_CARGO}" rustc --release --locked --target-dir "${target_dir}"
            -- -C "metadata=${CMAKE_CURRENT_SOURCE_DIR}"
    COMMAND "${CMAKE_COMMAND}" -E copy "${target_dir}/release/lib${name}.a" "${archive}"
    DEPENDS ${name}/Cargo.toml ${name}/Cargo.lock ${name}/src/lib.rs
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/${name}"
    COMMENT "Building ${name} with cargo"
    USES_TERMINAL VERBATIM)
  add_custom_target(build_${name} DEPENDS "${archive}")
  add_library(${name} INTERFACE)
  add_dependencies(${name} build_${name})
  target_link_libraries(${name} INTERFACE "${archive}" Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${name} INTERFACE LINKER:--gc-sections)
endfunction()

if(WEIR_BUILD_TESTS)
  weir_add_test_program(cores weir::weir test.cpp)
  target_link_libraries(test_cores PRIVATE example_common)
endif()
