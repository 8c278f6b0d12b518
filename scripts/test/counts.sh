# shellcheck shell=bash
# Holds the hot paths to the budgets in bench/counts/budgets.txt. Counts repeat; times do not.

# read_counts PROFILE: its label, and the counts of one step in the order of budgets.txt.
# The profile of a warm-up has no label.
read_counts() {
    awk -v steps=1000 '
        /^desc: Trigger: Client Request: / { label = $NF }
        /^summary: / { instructions = int($2 / steps); system_calls = $3 }
        /^cfn=/ {
            callee = substr($0, 5)
            if (callee ~ /^((m|c|re|aligned_)alloc|(posix_)?memalign)$/) callee = "malloc"
        }
        /^calls=/ { calls[callee] += substr($1, 7) }
        END {
            if (label) print label, instructions, calls["malloc"] / steps,
                calls["clock_gettime"] / steps, system_calls / steps
        }' "$1"
}

# judge_counts BUDGETS COUNTS: a verdict and a description for each path.
judge_counts() {
    awk '
        NR == FNR { if (/^[a-z]/) budgets[$1] = $0; next }
        {
            split(budgets[$1], most)
            delete budgets[$1]
            holds = $2 <= most[2] + 0 && $3 == most[3] && $4 <= most[4] + 0 && $5 <= most[5] + 0
            printf "%s %s: %s/%s instructions, %s/%s allocations, %s/%s clock reads, ",
                holds ? "ok" : "FAILED", $1, $2, most[2], $3, most[3], $4, most[4]
            print $5 "/" most[5] " system calls"
        }
        END { for (path in budgets) print "FAILED", path ": not counted" }' "$@"
}

step_counts() {
    if [[ ${WEIR_CARGO_PROFILE:-release} != release || $(uname -m) != x86_64 ]]; then
        record skipped "counts: the budgets are for a release build on x86-64"
        return
    fi
    ensure_packages nlohmann-json3-dev valgrind
    build_targets hot_paths

    local profile verdict text folder=$WEIR_BUILD_DIR/counts
    rm -rf "$folder" && mkdir "$folder"
    timeout 300 valgrind --quiet --tool=callgrind --collect-atstart=no --collect-systime=yes \
        --compress-strings=no --callgrind-out-file="$folder/profile" "$WEIR_BUILD_DIR/bin/hot_paths"
    for profile in "$folder"/profile.*; do read_counts "$profile"; done | sort >"$folder/counts"
    judge_counts bench/counts/budgets.txt "$folder/counts" >"$folder/verdicts"
    while read -r verdict text; do record "$verdict" "counts: $text"; done <"$folder/verdicts"
}
