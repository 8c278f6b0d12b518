add_custom_command(OUTPUT api.c
  COMMAND python3 "${CMAKE_CURRENT_SOURCE_DIR}/describe_api.py"
          "${weir_include_dir}/weir.h" api.c
  DEPENDS describe_api.py "${weir_include_dir}/weir.h"
  VERBATIM)

add_library(test_driver STATIC
  api.c call.c pattern.c promises.c recipes.c report.c scenes.c sleeper.c world.c)
target_include_directories(test_driver PUBLIC .)
# A test throws through these frames.
target_compile_options(test_driver PRIVATE -fexceptions)
target_link_libraries(test_driver PUBLIC weir::weir PRIVATE test_harness)
