# shellcheck shell=bash
ensure_packages libopenmpi-dev openmpi-bin
WEIR_CMAKE_ARGS+=(-DWEIR_WITH_MPI=ON)
