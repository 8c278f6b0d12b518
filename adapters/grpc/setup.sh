# shellcheck shell=bash
ensure_packages libgrpc++-dev libprotobuf-dev protobuf-compiler protobuf-compiler-grpc
WEIR_CMAKE_ARGS+=(-DWEIR_WITH_GRPC=ON)
