if(NOT WEIR_GGUF_PYTHON)
  message(STATUS "Skipping examples/chat_server/tests: they need WEIR_GGUF_PYTHON")
  return()
endif()

# The tests run in this folder of the build tree, and find the models there.
add_custom_command(
  OUTPUT toy.gguf sliding.gguf
  COMMAND "${WEIR_GGUF_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/make_toy_models.py"
  DEPENDS make_toy_models.py
  VERBATIM)
add_custom_target(chat_toy_models ALL DEPENDS toy.gguf sliding.gguf)

weir_add_server_tests(chat chat_server)
