if(NOT LLAMA_ROOT OR NOT TARGET http)
  message(STATUS "Skipping examples/chat_server: it needs LLAMA_ROOT and examples/http")
  return()
endif()

# LLAMA_ROOT is where llama.cpp is installed, or its source folder with a build in build/.
set(only_there PATHS "${LLAMA_ROOT}" NO_DEFAULT_PATH NO_CACHE)
find_path(llama_headers llama.h PATH_SUFFIXES include ${only_there})
find_path(ggml_headers ggml.h PATH_SUFFIXES include ggml/include ${only_there})
find_library(llama_library libllama.so
  PATH_SUFFIXES lib lib64 "lib/${CMAKE_LIBRARY_ARCHITECTURE}" build/bin ${only_there})
if(NOT llama_headers OR NOT ggml_headers OR NOT llama_library)
  message(FATAL_ERROR "LLAMA_ROOT is ${LLAMA_ROOT}, which lacks llama.h, ggml.h or libllama.so. It "
    "must be where llama.cpp is installed, or its source folder with a shared build in build/.")
endif()
add_library(chat::llama INTERFACE IMPORTED)
target_include_directories(chat::llama INTERFACE "${llama_headers}" "${ggml_headers}")
# Its folder comes before the system's, because conda-forge's build needs the newer libstdc++ there.
cmake_path(GET llama_library PARENT_PATH llama_libraries)
target_link_options(chat::llama INTERFACE "-L${llama_libraries}" "LINKER:-rpath,${llama_libraries}")
target_link_libraries(chat::llama INTERFACE -lllama)
# Newer versions would like a batch API that older ones lack.
target_compile_options(chat::llama INTERFACE -Wno-deprecated-declarations)

set(chat_model_dir "${WEIR_CACHE_DIR}/models/SmolLM2-135M-Instruct")

weir_add_rust_shim(template_shim)

add_executable(chat_server
  answer_text.cpp chat_template.cpp completion.cpp engine.cpp main.cpp model.cpp options.cpp
  request.cpp response.cpp routes.cpp)
target_link_libraries(chat_server PRIVATE weir::weir chat::llama template_shim http)
set_source_files_properties(options.cpp PROPERTIES COMPILE_DEFINITIONS
  "DOWNLOADED_MODEL_DIR=\"${chat_model_dir}\"")
weir_add_live_page(chat_server "Weir chat server")

# The rest is no part of the server: clients, the demo and the tests.
add_subdirectory(client)
if(WEIR_BUILD_TESTS)
  add_subdirectory(tests)
endif()
