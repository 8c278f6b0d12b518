option(WEIR_FUZZ "Link the fuzz targets with libFuzzer, which needs clang" OFF)

add_library(fuzz_replay OBJECT EXCLUDE_FROM_ALL replay.cpp)
add_custom_target(weir_fuzzers)

# weir_add_fuzzer(<name> <source>...) makes the program fuzz_<name> from an LLVMFuzzerTestOneInput.
#
# The files in corpus/, beside the calling CMakeLists.txt, are its first inputs. Without WEIR_FUZZ
# it is the test fuzz.<name>, which runs those and blind mutations of them.
function(weir_add_fuzzer name)
  add_executable(fuzz_${name} ${ARGN})
  add_dependencies(weir_fuzzers fuzz_${name})
  set(corpus "${CMAKE_CURRENT_SOURCE_DIR}/corpus")
  if(WEIR_FUZZ)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/corpus/${name}")
    if(EXISTS "${corpus}")
      file(COPY "${corpus}/" DESTINATION "${PROJECT_BINARY_DIR}/corpus/${name}")
    endif()
  else()
    target_link_libraries(fuzz_${name} PRIVATE fuzz_replay)
    add_test(NAME fuzz.${name} COMMAND fuzz_${name} "${corpus}")
  endif()
endfunction()
