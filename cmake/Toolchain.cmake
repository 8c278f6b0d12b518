# Tells cargo what a toolchain file has told CMake: the target, and how to link for it.

if(NOT CMAKE_SYSTEM_NAME MATCHES "^(Linux|Windows|Darwin)$")
  message(FATAL_ERROR "Weir does not support ${CMAKE_SYSTEM_NAME}.")
endif()

# The options that make the C compiler work for the target. CMake adds them to its own rules only.
separate_arguments(weir_compiler_options NATIVE_COMMAND "${CMAKE_C_COMPILER_ARG1}")
foreach(weir_option TARGET EXTERNAL_TOOLCHAIN)
  if(CMAKE_C_COMPILER_${weir_option} AND CMAKE_C_COMPILE_OPTIONS_${weir_option})
    list(APPEND weir_compiler_options
      "${CMAKE_C_COMPILE_OPTIONS_${weir_option}}${CMAKE_C_COMPILER_${weir_option}}")
  endif()
endforeach()
set(weir_sysroot "${CMAKE_SYSROOT}")
if(CMAKE_SYSROOT_LINK)
  set(weir_sysroot "${CMAKE_SYSROOT_LINK}")
endif()
if(weir_sysroot)
  list(APPEND weir_compiler_options "--sysroot=${weir_sysroot}")
endif()

# The compiler is asked, because a toolchain file may spell CMAKE_SYSTEM_PROCESSOR as it likes.
function(weir_find_rust_target result)
  if(MSVC)
    set(machine "${CMAKE_C_COMPILER_ARCHITECTURE_ID}-msvc")
  elseif(APPLE AND CMAKE_OSX_ARCHITECTURES)
    set(machine "${CMAKE_OSX_ARCHITECTURES}-apple")
  else()
    execute_process(COMMAND "${CMAKE_C_COMPILER}" ${weir_compiler_options} -dumpmachine
      OUTPUT_VARIABLE machine OUTPUT_STRIP_TRAILING_WHITESPACE)
  endif()

  set(processor "")
  if(machine MATCHES "^(x86_64|x64)-")
    set(processor x86_64)
  elseif(machine MATCHES "^(aarch64|arm64|ARM64)-")
    set(processor aarch64)
  endif()
  set(system "")
  if(machine MATCHES "-linux(-gnu)?$")
    set(system unknown-linux-gnu)
  elseif(machine MATCHES "-(mingw32|windows-gnu)$")
    set(system pc-windows-gnu)
  elseif(machine MATCHES "-msvc")
    set(system pc-windows-msvc)
  elseif(machine MATCHES "-apple")
    set(system apple-darwin)
  endif()
  if(NOT processor OR NOT system)
    message(FATAL_ERROR "The C compiler builds for '${machine}', and Weir does not know Rust's "
      "name for that. Find it in `rustc --print target-list`, and give it as -DWEIR_RUST_TARGET=.")
  endif()
  set(${result} "${processor}-${system}" PARENT_SCOPE)
endfunction()

if(NOT WEIR_RUST_TARGET AND (CMAKE_CROSSCOMPILING OR CMAKE_OSX_ARCHITECTURES))
  weir_find_rust_target(WEIR_RUST_TARGET)
endif()

# weir_linker_options(<crate type> <result>)
#
# Options for rustc that make it link as CMake would. A plain native build gets none, and neither
# does an archive, so that build trees can share what cargo has built.
function(weir_linker_options crate_type result)
  set(${result} "" PARENT_SCOPE)
  if(MSVC OR crate_type STREQUAL "staticlib" OR NOT (WEIR_RUST_TARGET OR weir_sysroot))
    return()
  endif()
  set(linker_flags "${CMAKE_SHARED_LINKER_FLAGS}")
  if(crate_type STREQUAL "bin")
    set(linker_flags "${CMAKE_EXE_LINKER_FLAGS}")
  endif()
  separate_arguments(flags NATIVE_COMMAND "${CMAKE_C_FLAGS} ${linker_flags}")
  list(PREPEND flags ${weir_compiler_options})
  list(TRANSFORM flags PREPEND -Clink-arg=)
  set(${result} -- "-Clinker=${CMAKE_C_COMPILER}" ${flags} PARENT_SCOPE)
endfunction()
