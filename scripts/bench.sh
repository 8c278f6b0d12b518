#!/usr/bin/env bash
# Measures Weir beside its peers. The report, in Markdown, goes to stdout; the rest to stderr.
set -euo pipefail
# shellcheck source=scripts/setup/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup/common.sh"

known_suites=()
for list in "$WEIR_ROOT"/bench/*/CMakeLists.txt; do
    known_suites+=("$(basename "$(dirname "$list")")")
done

usage() {
    cat <<END
Usage: ./run bench [--quick] [--json FILE] [--case NAME]... [SUITE...]
       ./run bench --publish FILE...

  --quick      fewer and shorter repetitions
  --json FILE  also write the results to FILE, a row for each case and peer
  --case NAME  run only that case of one SUITE
  SUITE        ${known_suites[*]} (default: all)
  --publish    measure nothing; turn the JSON of earlier runs into the manual's tables and plots

A wrong result fails the run. A missed target is reported, and does not.
END
}

read_arguments() {
    while (($#)); do
        case $1 in
        --quick) suite_options+=(--quick) ;;
        --json | --case)
            [[ -n ${2:-} ]] || die "$1 needs a value"
            if [[ $1 == --json ]]; then json=$2; else case_options+=(--case "$2"); fi
            shift
            ;;
        --publish) die "--publish comes first, and takes no other option" ;;
        -h | --help) usage && exit ;;
        -*) die "unknown option '$1'; try ./run bench --help" ;;
        *)
            [[ $1 != *" "* && " ${known_suites[*]} " == *" $1 "* ]] ||
                die "unknown suite '$1'; the suites are: ${known_suites[*]}"
            [[ " ${suites[*]} " == *" $1 "* ]] || suites+=("$1")
            ;;
        esac
        shift
    done
    ((${#case_options[@]} == 0 || ${#suites[@]} == 1)) || die "--case needs exactly one suite"
    ((${#suites[@]})) || suites=("${known_suites[@]}")
    # Found out now, and not after minutes of measuring.
    [[ -z $json ]] || { mkdir -p -- "$(dirname -- "$json")" && : >>"$json"; } || die "cannot write $json"
}

publish() {
    (($#)) || die "--publish needs the JSON file of at least one run"
    local venv
    venv=$(ensure_venv plots matplotlib==3.10.7)
    "$venv/bin/python" "$WEIR_ROOT/bench/publish/publish.py" "$@"
}

set_up() {
    ensure_commands jq
    ensure_packages nlohmann-json3-dev
    local suite
    for suite in "${suites[@]}"; do
        # shellcheck source=/dev/null
        [[ ! -f $WEIR_ROOT/bench/$suite/setup.sh ]] || source "$WEIR_ROOT/bench/$suite/setup.sh"
    done
    build_targets "${suites[@]/#/bench_}"
}

describe_machine() {
    local cpu memory
    cpu=$(LC_ALL=C lscpu | sed -n 's/^Model name: *//p' | head -n 1)
    # A virtual machine often gives several generations one name.
    cpu+=$(awk -F '\t*: ' '$1 == "cpu family" { family = $2 }
        $1 == "model" { printf " (family %s, model %s)", family, $2; exit }' /proc/cpuinfo)
    memory=$(awk '/^MemTotal:/ { printf "%.0f", $2 / 2^20 }' /proc/meminfo)
    echo "Machine: $cpu, $(nproc) cores, $memory GiB, $(uname -s -m)." \
        "Compilers: $(c++ --version | head -n 1); $(rustc --version | cut -d ' ' -f 1,2)."
}

# All CPU time so far, and the part of it that a hypervisor gave to others.
cpu_ticks() {
    awk '$1 == "cpu" { print $2 + $3 + $4 + $5 + $6 + $7 + $8 + $9, $9 }' /proc/stat
}

# A case with several peers is judged by its worst ratio.
summarise() {
    jq -r '
        map(select(has("target")) | {name: "`\(.suite)/\(.case)`", met}) | group_by(.name) as $cases
        | [$cases[] | select(all(.met) | not) | .[0].name] as $missed
        | "\(($cases | length) - ($missed | length)) of \($cases | length) targets met."
          + if $missed == [] then "" else " Missed: \($missed | join(", "))." end' "$1"
}

if [[ ${1:-} == --publish ]]; then
    publish "${@:2}"
    exit
fi

suites=() suite_options=() case_options=() json="" failed=()
read_arguments "$@"
set_up

results=$(mktemp -d)
trap 'rm -rf "$results"' EXIT
touch "$results/lists"
machine=$(describe_machine)
ticks_before=$(cpu_ticks)
cat <<END
$machine

A figure is the median of interleaved repetitions, with the middle half of them in brackets.
A ratio is the median of the repetitions' own ratios. Above 1, Weir is better.
END
for suite in "${suites[@]}"; do
    echo
    if "$WEIR_BUILD_DIR/bin/bench_$suite" "${suite_options[@]}" "${case_options[@]}" \
        --json "$results/suite.json"; then
        cat "$results/suite.json" >>"$results/lists"
    else
        failed+=("$suite")
    fi
done

stolen=$(echo "$ticks_before $(cpu_ticks)" | awk '{ printf "%.0f", 100 * ($4 - $2) / ($3 - $1 + 1) }')
jq --slurp --arg machine "$machine" --argjson stolen_percent "$stolen" \
    'add // [] | map(. + {$machine, $stolen_percent})' "$results/lists" >"$results/all.json"
[[ -z $json ]] || cat "$results/all.json" >"$json"
echo
((stolen == 0)) || echo "The hypervisor withheld $stolen % of the CPU time, which skews every ratio."
summarise "$results/all.json"
((${#failed[@]} == 0)) || die "these suites failed: ${failed[*]}"
