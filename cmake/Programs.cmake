# Settings for Weir's own tests, examples and benchmarks. None of them reaches a host's targets.

option(WEIR_WARNINGS_AS_ERRORS "Fail the build of Weir's programs on a warning" ON)
set(WEIR_SANITIZE "" CACHE STRING "Build Weir's programs under a sanitizer: thread or address")
if(NOT ONNXRUNTIME_ROOT)
  set(ONNXRUNTIME_ROOT "$ENV{ONNXRUNTIME_ROOT}" CACHE PATH "ONNX Runtime, for the examples" FORCE)
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 17)
# Without extensions CMake always passes -std, so clang-tidy reads the same language as the compiler.
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
# Imported headers count as system headers, which would hide warnings in Weir's own.
set_target_properties(weir::weir weir::static PROPERTIES IMPORTED_NO_SYSTEM ON)

find_package(Threads REQUIRED)

add_compile_options(-Wall -Wextra)
if(WEIR_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

# The library itself stays as it is shipped: that is what a host under a sanitizer links.
if(WEIR_SANITIZE STREQUAL "thread")
  set(weir_sanitizer_flags -fsanitize=thread)
elseif(WEIR_SANITIZE STREQUAL "address")
  set(weir_sanitizer_flags -fsanitize=address,undefined -fno-sanitize-recover=all)
elseif(WEIR_SANITIZE)
  message(FATAL_ERROR "WEIR_SANITIZE is '${WEIR_SANITIZE}'; it must be thread, address or empty.")
endif()
if(WEIR_SANITIZE)
  add_compile_options(${weir_sanitizer_flags} -g1 -fno-omit-frame-pointer)
  add_link_options(${weir_sanitizer_flags})
endif()

# Leaves the calling folder out of the build when ONNX Runtime has not been set up.
macro(weir_skip_without_onnxruntime)
  if(NOT ONNXRUNTIME_ROOT)
    file(RELATIVE_PATH weir_skipped "${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}")
    message(STATUS "Skipping ${weir_skipped}: ONNXRUNTIME_ROOT is not set")
    return()
  endif()
endmacro()
