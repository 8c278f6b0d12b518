# shellcheck shell=bash

# download URL FILE SHA256
# Only checks FILE if it exists. FILE appears once it is whole and has that sum; until then the
# bytes collect in FILE.part, where the next attempt resumes.
#
# Set-up fetches everything else with apt, cargo, rustup, pip or micromamba, and each of those
# checks what it downloads against the sums in its index or its lock file.
download() {
    local url=$1 file=$2 sha256=${3:?download needs the SHA-256 of $1}
    if [[ -f $file ]]; then
        has_sum "$file" "$sha256" ||
            die "$file does not have the SHA-256 $sha256; remove it and run again"
        return
    fi
    have curl || install_packages curl ca-certificates
    mkdir -p "$(dirname "$file")" || die "cannot create the folder of $file"
    (
        flock 9
        [[ ! -f $file ]] || exit 0
        say "Downloading $url to $file"
        fetch_rest "$url" "$file.part" ||
            die "could not download $url; run again to resume, or put the file at $file"
        if ! has_sum "$file.part" "$sha256"; then
            rm "$file.part"
            die "$url does not have the SHA-256 $sha256; the download was discarded"
        fi
        mv "$file.part" "$file"
    ) 9>"$file.lock" || exit 1
}

has_sum() { [[ $(sha256sum <"$1") == "$2 "* ]]; }

fetch_rest() {
    local url=$1 part=$2 status=0
    local curl=(curl --fail --location --progress-bar --retry 3 --connect-timeout 30
        --speed-limit 1 --speed-time 300 --output "$part")
    "${curl[@]}" --continue-at - "$url" || status=$?
    # 33 and 36: the server cannot resume, or not from there.
    if ((status == 33 || status == 36)); then
        "${curl[@]}" "$url"
    else
        return "$status"
    fi
}
