# The library `embedding`: text to vectors, for the examples that run a real model.
weir_skip_without_onnxruntime()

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

weir_add_rust_shim(tokenizer_shim)

add_library(embedding STATIC encoder.cpp model_files.cpp tokenizer.cpp)
target_include_directories(embedding PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_link_libraries(embedding PRIVATE embedding::onnxruntime tokenizer_shim)
set_source_files_properties(model_files.cpp PROPERTIES COMPILE_DEFINITIONS
  "EMBEDDING_DOWNLOADED_MODEL_DIR=\"${WEIR_CACHE_DIR}/models/all-MiniLM-L6-v2\"")
