# Installs the libraries, the headers, a CMake package and pkg-config files. All paths in them are
# relative, so the installed tree can be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(weir_package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/weir")
set(weir_staging "${PROJECT_BINARY_DIR}/package")
file(MAKE_DIRECTORY "${weir_staging}")

if(WIN32)
  set(weir_shared_dir "${CMAKE_INSTALL_BINDIR}")
  install(FILES "${weir_import_file}" TYPE LIB)
else()
  set(weir_shared_dir "${CMAKE_INSTALL_LIBDIR}")
  file(CREATE_LINK "${weir_soname}" "${weir_staging}/${weir_link_name}" SYMBOLIC)
  install(FILES "${weir_staging}/${weir_link_name}" TYPE LIB)
endif()
install(PROGRAMS "${weir_shared_file}" DESTINATION "${weir_shared_dir}")
# `cmake --install --strip` by itself strips only what CMake has linked. Apple's strip must be told
# to keep the exports.
install(CODE "
  if(CMAKE_INSTALL_DO_STRIP AND NOT $<BOOL:${MSVC}>)
    set(folder [[${weir_shared_dir}]])
    cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
    execute_process(COMMAND [[${CMAKE_STRIP}]] $<$<BOOL:${APPLE}>:-x>
      \"\$ENV{DESTDIR}\${folder}/${weir_soname}\" COMMAND_ERROR_IS_FATAL ANY)
  endif()")
install(FILES "${weir_static_file}" TYPE LIB)
install(DIRECTORY "${weir_include_dir}/" TYPE INCLUDE)
install(FILES "${PROJECT_SOURCE_DIR}/LICENSE" DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/weir")

configure_package_config_file(
  "${CMAKE_CURRENT_LIST_DIR}/weir-config.cmake.in" "${weir_staging}/weir-config.cmake"
  INSTALL_DESTINATION "${weir_package_dir}"
  PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR weir_shared_dir
  NO_SET_AND_CHECK_MACRO)
# The ABI only grows, so any later release with the same SONAME will do.
write_basic_package_version_file("${weir_staging}/weir-config-version.cmake"
  COMPATIBILITY SameMajorVersion)
install(FILES
  "${weir_staging}/weir-config.cmake"
  "${weir_staging}/weir-config-version.cmake"
  "${CMAKE_CURRENT_LIST_DIR}/Targets.cmake"
  DESTINATION "${weir_package_dir}")

file(RELATIVE_PATH weir_lib_to_include
  "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(JOIN weir_system_libraries " -l" weir_system_flags)

# weir_install_pkg_config(<name> <libraries>)
function(weir_install_pkg_config name)
  list(JOIN ARGN " -l" libraries)
  configure_file("${CMAKE_CURRENT_LIST_DIR}/weir.pc.in" "${weir_staging}/${name}.pc" @ONLY)
  install(FILES "${weir_staging}/${name}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endfunction()

weir_install_pkg_config(weir weir)
# `pkg-config --static weir` is not enough: the linker would still prefer the shared library.
# Only GNU's linkers, and those that follow them, can be given a file's name in this way.
if(NOT APPLE AND NOT MSVC)
  weir_install_pkg_config(weir-static :libweir.a ${weir_system_libraries})
endif()
