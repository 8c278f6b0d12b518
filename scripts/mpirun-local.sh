#!/usr/bin/env bash
# [BIND_TO=hwthread] mpirun-local.sh RANKS PROGRAM [ARGUMENT...]
# Open MPI's mpirun for the tests and benchmarks: this machine only, however few cores it has.
set -euo pipefail

options=(-n "$1" --oversubscribe --use-hwthread-cpus --bind-to "${BIND_TO:-none}")
options+=(--mca pml ob1 --mca btl 'self,vader' --mca osc sm)
options+=(--mca plm_rsh_agent false --mca oob_tcp_if_include lo)
((EUID != 0)) || options+=(--allow-run-as-root)
# Many containers forbid one process to read another's memory.
export OMPI_MCA_btl_vader_single_copy_mechanism=${OMPI_MCA_btl_vader_single_copy_mechanism:-none}
# Otherwise hwloc looks for graphics cards by connecting to X servers.
export HWLOC_COMPONENTS=-gl
exec mpirun "${options[@]}" "${@:2}"
