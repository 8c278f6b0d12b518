# shellcheck shell=bash
# Holds the hot paths to the budgets in bench/counts/budgets.txt. Counts repeat; times do not.

# read_counts PROFILE: its label, and the instructions, allocations and system calls of one step.
# The profile of a warm-up has no label.
read_counts() {
    awk -v steps=1000 '
        /^desc: Trigger: Client Request: / { label = $NF }
        /^summary: / { instructions = $2; system_calls = $3 }
        /^cfn=/ { allocates = /^cfn=((m|c|re|aligned_)alloc|(posix_)?memalign)$/ }
        /^calls=/ && allocates { allocations += substr($1, 7) }
        END {
            if (label)
                print label, int(instructions / steps), allocations / steps, system_calls / steps
        }
    ' "$1"
}

step_counts() {
    if [[ ${WEIR_CARGO_PROFILE:-release} != release || $(uname -m) != x86_64 ]]; then
        record skipped "counts: the budgets are for a release build on x86-64"
        return
    fi
    ensure_packages nlohmann-json3-dev valgrind
    build_targets hot_paths

    local profile folder=$WEIR_BUILD_DIR/counts
    rm -rf "$folder" && mkdir "$folder"
    timeout 300 valgrind --quiet --tool=callgrind --collect-atstart=no --collect-systime=yes \
        --compress-strings=no --callgrind-out-file="$folder/profile" "$WEIR_BUILD_DIR/bin/hot_paths"
    for profile in "$folder"/profile.*; do read_counts "$profile"; done | sort >"$folder/counts.txt"

    local verdict text
    awk '
        NR == FNR { if (/^[a-z]/) budgets[$1] = $0; next }
        {
            split(budgets[$1], most)
            delete budgets[$1]
            print ($2 <= most[2] + 0 && $3 == most[3] && $4 <= most[4] + 0 ? "ok" : "FAILED"),
                $1 ": " $2 "/" most[2] " instructions, " $3 "/" most[3] " allocations, " \
                $4 "/" most[4] " system calls"
        }
        END { for (path in budgets) print "FAILED", path ": not counted" }
    ' bench/counts/budgets.txt "$folder/counts.txt" >"$folder/verdicts.txt"
    while read -r verdict text; do record "$verdict" "counts: $text"; done <"$folder/verdicts.txt"
}
