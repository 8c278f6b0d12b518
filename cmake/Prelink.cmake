# Script: turns cargo's archive INPUT into OUTPUT, one object whose only global symbols are weir_*.
# Otherwise Weir's copy of Rust's standard library collides with that of any other Rust library.

function(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

# list_symbols(<result> <file> <pattern of readelf's columns> <option to put before each name>)
# Not nm, which hands objects with embedded bitcode to an LLVM plugin older than Rust's.
function(list_symbols result file pattern option)
  run("${READELF}" --syms --wide "${file}")
  string(REGEX MATCHALL "${pattern}[^ \n]+" symbols "${output}")
  list(TRANSFORM symbols REPLACE ".* " "${option}")
  set(${result} ${symbols} PARENT_SCOPE)
endfunction()

cmake_path(GET INPUT PARENT_PATH folder)
set(object "${folder}/weir.o")

# Without --force-group-allocation the final link may keep another library's copy of a COMDAT
# group and drop the one that our local symbols point into.
list_symbols(roots "${INPUT}" "GLOBAL +DEFAULT +[0-9]+ weir_" -Wl,--undefined=)
run("${CC}" ${CC_OPTIONS} -r -nostdlib -fuse-ld=bfd -Wl,--force-group-allocation -Wl,--gc-sections
    ${roots} "${INPUT}" -o "${object}")

# What the collected code used is left behind as undefined, and no longer weak if it was.
list_symbols(leftovers "${object}" " UND " --strip-unneeded-symbol=)
run("${OBJCOPY}" --wildcard --keep-global-symbol=weir_* ${leftovers}
    --remove-section=.llvmbc --remove-section=.llvmcmd "${object}")
file(REMOVE "${OUTPUT}")
run("${AR}" rcsD "${OUTPUT}" "${object}")
