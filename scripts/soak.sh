#!/usr/bin/env bash
# The long checks. Each step runs to its end whatever happened before.
set -uo pipefail
# shellcheck source=scripts/setup/common.sh
source "$(dirname "$0")/setup/common.sh"
# shellcheck source=scripts/setup/model.sh
source "$WEIR_ROOT/scripts/setup/model.sh"
# shellcheck source=scripts/test/report.sh
source "$WEIR_ROOT/scripts/test/report.sh"
# shellcheck source=scripts/test/suites.sh
source "$WEIR_ROOT/scripts/test/suites.sh"

all_steps=(random fuzz endurance server)
default_seconds=300

usage() {
    cat <<END
Usage: ./run soak [--seconds N] [--seed N] [STEP...]

With no STEP, all of these run:

  random     random calls from several threads: plain, under ThreadSanitizer and AddressSanitizer
  fuzz       the same driver, and the adapters' decoders, with coverage guidance; installs clang
  endurance  100 million payloads, beside allocators, barriers and pipelines
  server     the embedding server at ten times the load it can serve; fetches the model

  --seconds N  about how long all steps take together, once built (default: $default_seconds).
               It scales the payloads too. Under 100, speeds are not judged.
  --seed N     fixes every thread's choices, but not how threads interleave (default: random)
END
}

misuse() {
    printf 'run soak: %s\n\n' "$1" >&2
    usage >&2
    exit 2
}

# share PERCENT: that much of the seconds, and at least 1.
share() { echo $(((seconds * $1 + 99) / 100)); }

# trial NAME COMMAND...
trial() {
    if "${@:2}"; then record ok "$1"; else record FAILED "$1"; fi
}

# random_calls_in NAME PERCENT FIRST_SEED
random_calls_in() {
    build_targets random_calls
    trial "$1" at_fixed_addresses "$WEIR_BUILD_DIR/bin/random_calls" \
        --seed "$3" --seconds "$(share "$2")"
}

# in_brief_processes FIRST_SEED
# Once the kernel has reused a thread's id, GCC's LeakSanitizer can overlook that thread and take
# its memory for a leak. So no process may live long enough for that.
in_brief_processes() {
    local first=$1 episodes=500 end=$((SECONDS + $(share 4)))
    for (( ; SECONDS < end; first += episodes)); do
        at_fixed_addresses "$WEIR_BUILD_DIR/bin/random_calls" --seed "$first" --episodes $episodes ||
            return
    done
}

step_random() {
    random_calls_in "random calls" 8 "$seed"
    (
        use_sanitized_tree tsan thread
        random_calls_in "random calls under ThreadSanitizer" 6 $((seed + 1000000000))
    )
    use_sanitized_tree asan address
    build_targets random_calls
    trial "random calls under AddressSanitizer" in_brief_processes $((seed + 2000000000))
}

# The library counts its edges and comparisons for libFuzzer, and keeps its assertions.
build_fuzzers() {
    ensure_cargo
    ensure_commands clang clang++:clang
    ensure_packages libclang-rt-dev
    local setup
    for setup in adapters/*/setup.sh; do
        # shellcheck source=/dev/null
        source "$setup"
    done
    use_sanitized_tree fuzz address
    # With a target named, cargo keeps these flags from build scripts.
    WEIR_CMAKE_ARGS+=(-DWEIR_FUZZ=ON -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++
        -DCMAKE_CXX_FLAGS=-fsanitize=fuzzer-no-link -DWEIR_CARGO_PROFILE=checked
        -DWEIR_CARGO_TARGET_DIR="$WEIR_ROOT/target/fuzz"
        -DWEIR_RUST_TARGET="$(cargo -vV | sed -n 's/^host: //p')")
    local coverage=(level=3 inline-8bit-counters pc-table trace-compares)
    RUSTFLAGS="-Cpasses=sancov-module ${coverage[*]/#/-Cllvm-args=-sanitizer-coverage-}" \
        build_targets weir_fuzzers
}

# fuzz NAME SECONDS: its corpus stays in the tree, so each run goes on from the last.
fuzz() {
    local log=$WEIR_BUILD_DIR/fuzz_$1.log status=0
    at_fixed_addresses "$WEIR_BUILD_DIR/bin/fuzz_$1" -seed=$((seed % 2147483647 + 1)) \
        -max_total_time="$2" -max_len=4096 -len_control=0 -timeout=120 -handle_alrm=0 \
        -artifact_prefix="$WEIR_BUILD_DIR/fuzz_$1-" "$WEIR_BUILD_DIR/corpus/$1" &>"$log" ||
        status=$?
    if ((status == 0)); then
        sed -n "s/^#\([0-9]*\).DONE *cov: \([0-9]*\).*/fuzz $1: \1 inputs reached \2 edges/p" "$log"
    else
        grep -v '^#[0-9]' "$log"
    fi
    return "$status"
}

step_fuzz() {
    build_fuzzers
    trial "fuzz: calls" fuzz calls "$(share 12)"
    local corpus
    for corpus in "$WEIR_BUILD_DIR"/corpus/*; do
        [[ $corpus == */calls ]] || trial "fuzz: ${corpus##*/}" fuzz "${corpus##*/}" "$(share 4)"
    done
}

step_endurance() {
    build_targets endurance
    trial endurance "$WEIR_BUILD_DIR/bin/endurance" --seed "$seed" \
        --payloads $((100000000 * seconds / default_seconds))
}

step_server() {
    ensure_commands python3
    ensure_server_libraries
    ensure_model
    build_targets embedding_server
    trial server python3 soak/server.py --seed "$seed" --seconds "$(share 25)" \
        "$WEIR_BUILD_DIR/bin/embedding_server"
    trial "server: useful work" python3 soak/server.py --seed "$seed" --seconds "$(share 10)" \
        --useful-work 8 "$WEIR_BUILD_DIR/bin/embedding_server"
}

seconds=$default_seconds
seed=$((RANDOM << 15 | RANDOM))
steps=()
while (($#)); do
    case $1 in
    -h | --help)
        usage
        exit
        ;;
    --seconds)
        [[ ${2:-} =~ ^[1-9][0-9]{0,6}$ ]] || misuse "--seconds needs a number from 1 to 9999999"
        seconds=$2
        shift
        ;;
    --seed)
        [[ ${2:-} =~ ^[0-9]{1,18}$ ]] || misuse "--seed needs a number of up to 18 digits"
        seed=$((10#$2))
        shift
        ;;
    *)
        [[ " ${all_steps[*]} " == *" $1 "* && $1 != *" "* ]] || misuse "'$1' is no flag or step"
        steps+=("$1")
        ;;
    esac
    shift
done
((${#steps[@]})) || steps=("${all_steps[@]}")

cd "$WEIR_ROOT" || exit
echo "seed $seed; to repeat: ./run soak --seconds $seconds --seed $seed ${steps[*]}"
start_report
for step in "${steps[@]}"; do
    run_step "$step"
done
finish_report
