# shellcheck shell=bash
ensure_packages libcaf-dev libtbb-dev
