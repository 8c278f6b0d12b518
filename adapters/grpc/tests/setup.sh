# shellcheck shell=bash
ensure_commands openssl
grpc_venv=$(ensure_venv grpc-tests grpcio-tools==1.86.0 pytest==9.2.0) || exit 1
WEIR_CMAKE_ARGS+=("-DWEIR_GRPC_TEST_PYTHON=$grpc_venv/bin/python")
