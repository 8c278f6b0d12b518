# weir::weir and weir::static. Each is built when a target links it, or for installing.

set(weir_soname "libweir.so.${PROJECT_VERSION_MAJOR}")
set(weir_shared_file "${PROJECT_BINARY_DIR}/lib/${weir_soname}")
set(weir_static_file "${PROJECT_BINARY_DIR}/lib/libweir.a")
# What Rust's standard library needs beside libc and libgcc.
set(weir_system_libraries pthread dl m rt)
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

weir_cargo_rule(cdylib libweir.so "${weir_shared_file}")

set(weir_rust_archive "${PROJECT_BINARY_DIR}/prelink/rust.a")
weir_cargo_rule(staticlib libweir.a "${weir_rust_archive}")
add_custom_command(
  OUTPUT "${weir_static_file}"
  COMMAND "${CMAKE_COMMAND}" "-DINPUT=${weir_rust_archive}" "-DOUTPUT=${weir_static_file}"
          "-DCC=${CMAKE_C_COMPILER}" "-DREADELF=${CMAKE_READELF}" "-DOBJCOPY=${CMAKE_OBJCOPY}"
          "-DAR=${CMAKE_AR}" -P "${CMAKE_CURRENT_LIST_DIR}/Prelink.cmake"
  DEPENDS "${weir_rust_archive}" "${CMAKE_CURRENT_LIST_DIR}/Prelink.cmake"
  COMMENT "Prelinking libweir.a"
  VERBATIM)

set(weir_by_default "")
if(WEIR_INSTALL)
  set(weir_by_default ALL)
endif()
add_custom_target(weir_shared ${weir_by_default} DEPENDS "${weir_shared_file}")
add_custom_target(weir_static ${weir_by_default} DEPENDS "${weir_static_file}")

set(weir_include_dir "${PROJECT_SOURCE_DIR}/include")
set(weir_scope GLOBAL)
include("${CMAKE_CURRENT_LIST_DIR}/Targets.cmake")
add_dependencies(weir::weir weir_shared)
add_dependencies(weir::static weir_static)
