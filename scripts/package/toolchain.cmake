# The toolchain of the packages: Debian's gcc for the processor WEIR_PACKAGE_ARCH, with the C library
# of CMAKE_SYSROOT.

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES WEIR_PACKAGE_ARCH)
if(NOT WEIR_PACKAGE_ARCH STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR "${WEIR_PACKAGE_ARCH}")
  set(CMAKE_C_COMPILER "${WEIR_PACKAGE_ARCH}-linux-gnu-gcc")
endif()

# Without -B, gcc prefers the C library that was installed with it to the sysroot's.
set(CMAKE_C_FLAGS_INIT "\"-B${CMAKE_SYSROOT}/usr/lib64\"")
# The compiler's libgcc_s needs a later C library than the sysroot's, but it is not shipped.
set(CMAKE_EXE_LINKER_FLAGS_INIT -Wl,--allow-shlib-undefined)
