# shellcheck shell=bash
ensure_packages libtbb-dev libconcurrentqueue-dev
