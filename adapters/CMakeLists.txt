# Each folder here is an optional component, weir::<folder>, which -DWEIR_WITH_<FOLDER>=ON builds.
#
#   CMakeLists.txt      calls weir_add_adapter
#   dependencies.cmake  finds what it links, or names that in weir_missing; also installed
#   include/            its public headers
#   tests/              built with WEIR_BUILD_TESTS; may have a setup.sh of its own
#   setup.sh            sourced by ./run, to install its dependencies and turn it on

# weir_add_adapter(<name> <source>...) makes the static library weir_<name>.
function(weir_add_adapter name)
  add_library(weir_${name} STATIC ${ARGN})
  add_library(weir::${name} ALIAS weir_${name})
  add_dependencies(weir_adapters weir_${name})
  set_target_properties(weir_${name} PROPERTIES EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  target_compile_features(weir_${name} PRIVATE cxx_std_17)
  target_include_directories(weir_${name} PUBLIC
    "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
  target_link_libraries(weir_${name} PUBLIC weir::weir)
  if(WEIR_INSTALL)
    install(TARGETS weir_${name} EXPORT weir_${name})
    install(DIRECTORY include/ TYPE INCLUDE)
    install(EXPORT weir_${name} NAMESPACE weir:: FILE targets.cmake
      DESTINATION "${weir_package_dir}/${name}")
    install(FILES dependencies.cmake DESTINATION "${weir_package_dir}/${name}")
  endif()
endfunction()

add_custom_target(weir_adapters)
set_directory_properties(PROPERTIES LABELS adapters)

file(GLOB adapters CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */CMakeLists.txt)
list(TRANSFORM adapters REPLACE "/.*" "")
foreach(adapter IN LISTS adapters)
  string(TOUPPER "WEIR_WITH_${adapter}" switch)
  option(${switch} "Build weir::${adapter}" OFF)
  if(NOT ${switch})
    continue()
  endif()
  enable_language(CXX)
  set(weir_missing "")
  include(${adapter}/dependencies.cmake)
  if(weir_missing)
    message(FATAL_ERROR "${switch} is on, and needs ${weir_missing}.")
  endif()
  add_subdirectory(${adapter})
  if(WEIR_BUILD_TESTS AND EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${adapter}/tests/CMakeLists.txt")
    add_subdirectory(${adapter}/tests)
  endif()
endforeach()
