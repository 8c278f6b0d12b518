weir_skip_without_onnxruntime()

find_package(nlohmann_json 3 QUIET)
find_package(ICU QUIET COMPONENTS uc)
if(NOT nlohmann_json_FOUND OR NOT ICU_FOUND)
  message(STATUS "Skipping examples/embed_file: it needs ICU and nlohmann-json")
  return()
endif()

add_library(embed_file_pipeline STATIC
  decoder.cpp feeder.cpp model_stage.cpp options.cpp pipeline.cpp progress.cpp reader.cpp
  writer.cpp)
target_link_libraries(embed_file_pipeline
  PUBLIC weir::weir
  PRIVATE embedding example_common ICU::uc nlohmann_json::nlohmann_json Threads::Threads)

add_executable(embed_file main.cpp)
target_link_libraries(embed_file PRIVATE embed_file_pipeline)

if(TARGET weir::mpi)
  add_executable(embed_file_mpi main_mpi.cpp)
  target_link_libraries(embed_file_mpi PRIVATE embed_file_pipeline weir::mpi)
endif()

if(WEIR_BUILD_TESTS)
  add_subdirectory(tests)
endif()
