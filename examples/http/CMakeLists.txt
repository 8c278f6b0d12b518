# The library `http`: all that the example servers share. docs/http-layer.md describes it.
find_package(Boost 1.74 CONFIG QUIET)
find_package(nlohmann_json 3 QUIET)
find_package(ZLIB QUIET)
if(NOT Boost_FOUND OR NOT nlohmann_json_FOUND OR NOT ZLIB_FOUND)
  message(STATUS "Skipping examples/http: it needs Boost 1.74's headers, nlohmann-json and zlib")
  return()
endif()

add_library(http STATIC
  byte_size.cpp flags.cpp insight.cpp openai.cpp program.cpp reply.cpp routes.cpp server.cpp
  internal/connection.cpp internal/tenant.cpp internal/wire.cpp)
target_link_libraries(http
  PUBLIC example_common nlohmann_json::nlohmann_json
  PRIVATE weir::weir Boost::headers ZLIB::ZLIB Threads::Threads)

# For demos and benchmarks. It is no part of a server.
add_library(http_client STATIC client/client.cpp client/server_process.cpp)
target_link_libraries(http_client
  PUBLIC example_common nlohmann_json::nlohmann_json PRIVATE Boost::headers Threads::Threads)

# weir_add_live_page(<target> <title>)
# Puts the calling folder's page.html and page.js into the frame that is here. The target gets the
# whole page as one string literal with #include "page.html.inc".
function(weir_add_live_page target title)
  set(frame_file "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/page.html")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${frame_file}" page.html page.js)
  file(READ "${frame_file}" frame)
  file(READ page.html sections)
  file(READ page.js script)
  string(CONFIGURE "${frame}" page @ONLY)
  file(CONFIGURE OUTPUT page.html.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)
  target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
endfunction()

if(WEIR_BUILD_TESTS)
  add_subdirectory(tests)
endif()
