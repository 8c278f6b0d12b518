# shellcheck shell=bash
# Triton 2.51 is inside NVIDIA's Python package, which needs glibc 2.35 and no GPU. Only its
# libraries are used, so its Python dependencies are left out.

triton_venv=$(ensure_venv triton --no-deps --only-binary :all: nvidia-pytriton==0.7.0) || exit 1
triton_library=$(find "$triton_venv" -name 'libtritonserver*.so' -print -quit)
[[ -n $triton_library ]] || die "$triton_venv has no libtritonserver; remove it and try again"
WEIR_CMAKE_ARGS+=("-DWEIR_TRITON_LIBRARY=$triton_library")
