# The library `embedding`: text to vectors, for the examples that run a real model.
weir_skip_without_onnxruntime()

set(WEIR_CACHE_DIR "${PROJECT_BINARY_DIR}/cache" CACHE PATH "Downloads, and builds to share")

# The official archive, distributions and conda-forge each put the headers somewhere else.
find_path(onnxruntime_headers onnxruntime_cxx_api.h
  PATHS "${ONNXRUNTIME_ROOT}/include" PATH_SUFFIXES onnxruntime onnxruntime/core/session
  NO_DEFAULT_PATH NO_CACHE)
find_library(onnxruntime_library onnxruntime
  PATHS "${ONNXRUNTIME_ROOT}" PATH_SUFFIXES lib lib64 "lib/${CMAKE_LIBRARY_ARCHITECTURE}"
  NO_DEFAULT_PATH NO_CACHE)
if(NOT onnxruntime_headers OR NOT onnxruntime_library)
  message(FATAL_ERROR "ONNXRUNTIME_ROOT is ${ONNXRUNTIME_ROOT}, which lacks "
    "include/onnxruntime_cxx_api.h or lib/libonnxruntime.so.")
endif()
add_library(embedding::onnxruntime INTERFACE IMPORTED GLOBAL)
target_include_directories(embedding::onnxruntime INTERFACE "${onnxruntime_headers}")
target_link_libraries(embedding::onnxruntime INTERFACE "${onnxruntime_library}")
# conda-forge's build needs the libstdc++ that comes with it, which is newer than most systems'.
if(EXISTS "${ONNXRUNTIME_ROOT}/conda-meta")
  target_link_libraries(embedding::onnxruntime INTERFACE "${ONNXRUNTIME_ROOT}/lib/libstdc++.so.6")
endif()

# Its dependencies take a minute or two to compile, so all checkouts share cargo's folder.
# The metadata keeps cargo from taking another checkout's build of the shim itself for this one's.
set(shim_target_dir "${WEIR_CACHE_DIR}/tokenizer-shim")
set(shim "${CMAKE_CURRENT_BINARY_DIR}/libtokenizer_shim.a")
add_custom_command(
  OUTPUT "${shim}"
  COMMAND "${WEIR_CARGO}" rustc --release --locked --target-dir "${shim_target_dir}"
          -- -C "metadata=${CMAKE_CURRENT_SOURCE_DIR}"
  COMMAND "${CMAKE_COMMAND}" -E copy "${shim_target_dir}/release/libtokenizer_shim.a" "${shim}"
  DEPENDS tokenizer_shim/Cargo.toml tokenizer_shim/Cargo.lock tokenizer_shim/src/lib.rs
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/tokenizer_shim"
  COMMENT "Building the tokenizer with cargo"
  USES_TERMINAL VERBATIM)
add_custom_target(tokenizer_shim DEPENDS "${shim}")

add_library(embedding STATIC encoder.cpp model_files.cpp tokenizer.cpp)
add_dependencies(embedding tokenizer_shim)
target_include_directories(embedding PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_link_libraries(embedding
  PRIVATE embedding::onnxruntime "${shim}" Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(embedding INTERFACE LINKER:--gc-sections)
set_source_files_properties(model_files.cpp PROPERTIES COMPILE_DEFINITIONS
  "EMBEDDING_DOWNLOADED_MODEL_DIR=\"${WEIR_CACHE_DIR}/models/all-MiniLM-L6-v2\"")
