# shellcheck shell=bash
ensure_packages libgomp1 libomp-dev
