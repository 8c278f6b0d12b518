# shellcheck shell=bash
# Prints one line for each test, whichever tool ran it, and the totals at the end.

start_report() {
    report_dir=$(mktemp -d)
    trap 'rm -rf "$report_dir"' EXIT
    touch "$report_dir/results"
}

# record ok|FAILED|skipped NAME
record() { printf '%-7s %s\n' "$1" "$2" | tee -a "$report_dir/results"; }

count() { grep -c "^$1" "$report_dir/results" || true; }

# run_step NAME: calls step_NAME. If that stops early, as when a build fails, it counts as a failure.
run_step() {
    local started=$SECONDS
    say "$1"
    # Not `( ... ) ||`, in which bash ignores set -e.
    (
        set -e
        "step_$1"
    )
    local status=$?
    ((status == 0)) || record FAILED "$1 (did not run to its end)"
    say "$1 took $((SECONDS - started)) s"
}

# run_step_in_background NAME: the step uses the cores that later steps leave idle, and so it must
# install and build nothing. finish_report waits for it, and prints what it has said.
run_step_in_background() {
    (
        # Bash would have a background job ignore Ctrl-C.
        trap - INT
        renice -n 19 -p $BASHPID >/dev/null
        # `suite` counts the results, so it must not see these.
        local own_dir=$report_dir/background
        mkdir "$own_dir" && touch "$own_dir/results"
        report_dir=$own_dir run_step "$1"
    ) &>"$report_dir/background.log" &
    background_step=$!
}

# check NAME COMMAND...: one test, which passes if the command does.
check() {
    local output
    if output=$("${@:2}" 2>&1); then
        record ok "$1"
    else
        printf '%s\n' "$output"
        record FAILED "$1"
    fi
}

# suite NAME COMMAND...: the tests that cargo test, ctest or pytest --verbose reports.
suite() {
    local name=$1 log=$report_dir/log passed failed status=0
    passed=$(count ok)
    failed=$(count FAILED)
    "${@:2}" 2>&1 | record_results "$name" "$log" || status=$?
    if (($(count FAILED) == failed)); then
        ((status != 0 || $(count ok) > passed)) || echo "No test ran." >>"$log"
        ((status == 0 && $(count ok) > passed)) && return
        record FAILED "$name"
    fi
    cat "$log"
}

# record_results NAME LOG: records the results on stdin, and writes what else it says to LOG.
record_results() {
    local line
    local cargo='^test (.+) \.\.\. (ok|FAILED|ignored)'
    local ctest='^ *[0-9]+/[0-9]+ Test +#[0-9]+: (.+) \.\.+[ *]*([A-Za-z]+)'
    local pytest='^[^ ]+::(.+) (PASSED|FAILED|ERROR|SKIPPED)( \(.*\))?'
    : >"$2"
    while IFS= read -r line || [[ -n $line ]]; do
        if [[ $line =~ $cargo || $line =~ $ctest || $line =~ $pytest ]]; then
            case ${BASH_REMATCH[2]} in
            ok | Passed | PASSED)
                record ok "$1: ${BASH_REMATCH[1]}"
                continue
                ;;
            ignored | Skipped | SKIPPED) record skipped "$1: ${BASH_REMATCH[1]}${BASH_REMATCH[3]:-}" ;;
            *) record FAILED "$1: ${BASH_REMATCH[1]}" ;;
            esac
        fi
        [[ $line =~ ^\ +Start\ +[0-9]+: ]] || printf '    %s\n' "$line" >>"$2"
    done
}

finish_report() {
    if [[ -n ${background_step:-} ]]; then
        wait "$background_step" || record FAILED "the step in the background was stopped"
        cat "$report_dir/background.log"
        cat "$report_dir/background/results" >>"$report_dir/results"
    fi
    echo
    grep '^FAILED' "$report_dir/results"
    echo "$(count ok) passed, $(count FAILED) failed"
    (($(count FAILED) == 0))
}
