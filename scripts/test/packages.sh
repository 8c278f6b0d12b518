# shellcheck shell=bash
# The checks of the packages, and of the first release's programs, that are too slow for `build`.

step_packages() {
    ensure_commands git lintian make qemu-aarch64:qemu-user \
        aarch64-linux-gnu-gcc:gcc-aarch64-linux-gnu
    ensure_packages libc6-dev-arm64-cross
    ensure_python_tools
    local conan
    conan=$(ensure_venv conan conan==2.34.0)
    PATH+=:$conan/bin
    # ./run package would fetch these too, but pytest would hide what it says about that.
    ensure_sysroot "$(uname -m)" >/dev/null
    ensure_sysroot aarch64 >/dev/null
    (ensure_cross_rust)

    # The examples of 1.0.0 include the headers of these.
    # shellcheck source=scripts/setup/model.sh
    source scripts/setup/model.sh
    ensure_onnxruntime
    ensure_packages libcpp-httplib-dev libopenmpi-dev nlohmann-json3-dev
    build_targets weir_shared

    export WEIR_BUILD_DIR COLUMNS=250
    suite packages pytest --verbose --tb=short -p no:cacheprovider build_tests/slow
}
