# shellcheck shell=bash

# download URL FILE [SHA256]
# Does nothing if FILE exists. FILE appears only once it is whole; until then the bytes collect in
# FILE.part, where the next attempt resumes.
download() {
    local url=$1 file=$2 sha256=${3:-}
    [[ ! -f $file ]] || return 0
    have curl || install_packages curl ca-certificates
    mkdir -p "$(dirname "$file")" || die "cannot create the folder of $file"
    (
        flock 9
        [[ ! -f $file ]] || exit 0
        say "Downloading $url to $file"
        fetch_rest "$url" "$file.part" ||
            die "could not download $url; run again to resume, or put the file at $file"
        if [[ -n $sha256 && $(sha256sum <"$file.part") != "$sha256 "* ]]; then
            rm "$file.part"
            die "$url does not have the SHA-256 $sha256; the download was discarded"
        fi
        mv "$file.part" "$file"
    ) 9>"$file.lock" || exit 1
}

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
