# Script: turns cargo's archive INPUT into OUTPUT, one object whose only global symbols are weir_*.
# Otherwise Weir's copy of Rust's standard library collides with that of any other Rust library.

function(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

cmake_path(REPLACE_FILENAME INPUT weir.o OUTPUT_VARIABLE object)

# Not nm, which hands objects with embedded bitcode to an LLVM plugin older than Rust's.
run("${READELF}" --syms --wide "${INPUT}")
string(REGEX MATCHALL "GLOBAL +DEFAULT +[0-9]+ weir_[a-z0-9_]+" roots "${output}")
list(TRANSFORM roots REPLACE ".* " "-Wl,--undefined=")

# Without --force-group-allocation the final link may keep another library's copy of a COMDAT
# group and drop the one that our local symbols point into.
run("${CC}" -r -nostdlib -fuse-ld=bfd -Wl,--force-group-allocation -Wl,--gc-sections ${roots}
    "${INPUT}" -o "${object}")
run("${OBJCOPY}" --wildcard --keep-global-symbol=weir_*
    --remove-section=.llvmbc --remove-section=.llvmcmd "${object}")
file(REMOVE "${OUTPUT}")
run("${AR}" rcsD "${OUTPUT}" "${object}")
