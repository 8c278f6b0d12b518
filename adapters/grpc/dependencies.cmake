find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  # Debian's has no package file.
  find_package(Protobuf MODULE QUIET)
endif()
if(Protobuf_FOUND)
  # The callback API, on which the server is built, is public from this version on.
  find_package(gRPC 1.39 CONFIG QUIET)
endif()
if(NOT TARGET gRPC::grpc++)
  set(weir_missing
    "gRPC 1.39 or later (on Debian: libgrpc++-dev, libprotobuf-dev and protobuf-compiler-grpc)")
endif()
