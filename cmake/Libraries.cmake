# weir::weir and weir::static. Each is built when a target links it, or for installing.

# A host's linker reads weir_link_name: a symbolic link, or on Windows the import library. The system
# libraries are what Rust's standard library needs beside the C runtime.
set(weir_static_name libweir.a)
set(weir_shared_folder lib)
if(WIN32)
  set(weir_soname weir.dll)
  set(weir_link_name libweir.dll.a)
  if(MSVC)
    set(weir_link_name weir.dll.lib)
    set(weir_static_name weir.lib)
  endif()
  set(weir_shared_folder bin)
  set(weir_system_libraries kernel32 advapi32 dbghelp ntdll userenv ws2_32)
elseif(APPLE)
  set(weir_soname "libweir.${PROJECT_VERSION_MAJOR}.dylib")
  set(weir_link_name libweir.dylib)
  set(weir_system_libraries iconv)
else()
  set(weir_soname "libweir.so.${PROJECT_VERSION_MAJOR}")
  set(weir_link_name libweir.so)
  set(weir_system_libraries pthread dl m rt)
endif()
set(weir_shared_file "${PROJECT_BINARY_DIR}/${weir_shared_folder}/${weir_soname}")
set(weir_static_file "${PROJECT_BINARY_DIR}/lib/${weir_static_name}")
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

if(WIN32)
  set(weir_import_file "${PROJECT_BINARY_DIR}/lib/${weir_link_name}")
  weir_cargo_rule(cdylib weir.dll "${weir_shared_file}" ${weir_link_name} "${weir_import_file}")
else()
  weir_cargo_rule(cdylib ${weir_link_name} "${weir_shared_file}")
endif()

if(WIN32 OR APPLE)
  # The prelink needs ELF's tools, so here the archive is as cargo leaves it.
  weir_cargo_rule(staticlib ${weir_static_name} "${weir_static_file}")
else()
  set(weir_rust_archive "${PROJECT_BINARY_DIR}/prelink/rust.a")
  weir_cargo_rule(staticlib libweir.a "${weir_rust_archive}")
  add_custom_command(
    OUTPUT "${weir_static_file}"
    COMMAND "${CMAKE_COMMAND}" "-DINPUT=${weir_rust_archive}" "-DOUTPUT=${weir_static_file}"
            "-DCC=${CMAKE_C_COMPILER}" "-DCC_OPTIONS=${weir_compiler_options}"
            "-DREADELF=${CMAKE_READELF}" "-DOBJCOPY=${CMAKE_OBJCOPY}" "-DAR=${CMAKE_AR}"
            -P "${CMAKE_CURRENT_LIST_DIR}/Prelink.cmake"
    DEPENDS "${weir_rust_archive}" "${CMAKE_CURRENT_LIST_DIR}/Prelink.cmake"
    COMMENT "Prelinking libweir.a"
    VERBATIM)
endif()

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
