weir_skip_without_onnxruntime()

find_package(nlohmann_json 3 QUIET)
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(httplib QUIET IMPORTED_TARGET cpp-httplib)
endif()
if(httplib_FOUND)
  add_library(httplib::httplib ALIAS PkgConfig::httplib)
else()
  find_package(httplib QUIET)
endif()
if(NOT nlohmann_json_FOUND OR NOT httplib_FOUND)
  message(STATUS "Skipping examples/embedding_server: it needs cpp-httplib and nlohmann-json")
  return()
endif()

# The page is compiled in, as one string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
file(READ page.html page)
file(CONFIGURE OUTPUT page.html.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)

add_executable(embedding_server
  activation_memory.cpp byte_size.cpp deployment.cpp http_server.cpp insight.cpp main.cpp
  options.cpp protocol.cpp service.cpp worker.cpp)
target_include_directories(embedding_server PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(embedding_server PRIVATE
  weir::weir embedding embedding::onnxruntime httplib::httplib nlohmann_json::nlohmann_json)

# The rest is no part of the server: a load generator, the demo and the tests.
add_subdirectory(client)
if(WEIR_BUILD_TESTS)
  add_subdirectory(tests)
endif()
