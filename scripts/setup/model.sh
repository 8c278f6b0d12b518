# shellcheck shell=bash
# ONNX Runtime and the model, for the examples that embed text. Source it after common.sh.

onnxruntime_version=1.24.2
# Of the official archives, by machine.
declare -gA onnxruntime_sha256=(
    [x86_64]=43725474ba5663642e17684717946693850e2005efbd724ac72da278fead25e6
    [aarch64]=6715b3d19965a2a6981e78ed4ba24f17a8c30d2d26420dbed10aac7ceca0085e
)

# Exports ONNXRUNTIME_ROOT: the user's, else conda-forge's build, else the official archive.
ensure_onnxruntime() {
    local conda=$WEIR_CACHE_DIR/onnxruntime-conda-$onnxruntime_version
    if [[ -n ${ONNXRUNTIME_ROOT:-} ]]; then
        [[ -d $ONNXRUNTIME_ROOT ]] || die "ONNXRUNTIME_ROOT is $ONNXRUNTIME_ROOT, which is no folder"
        ONNXRUNTIME_ROOT=$(realpath "$ONNXRUNTIME_ROOT")
    elif have micromamba && install_conda_onnxruntime "$conda"; then
        ONNXRUNTIME_ROOT=$conda
    else
        ONNXRUNTIME_ROOT=$(unpack_official_onnxruntime) ||
            die "could not get ONNX Runtime; set ONNXRUNTIME_ROOT to a folder that has it"
    fi
    export ONNXRUNTIME_ROOT
    WEIR_CMAKE_ARGS+=("-DONNXRUNTIME_ROOT=$ONNXRUNTIME_ROOT" "-DWEIR_CACHE_DIR=$WEIR_CACHE_DIR")
}

install_conda_onnxruntime() {
    local prefix=$1
    mkdir -p "$WEIR_CACHE_DIR" || die "cannot create $WEIR_CACHE_DIR"
    (
        flock 9
        [[ ! -f $prefix/installed ]] || exit 0
        say "Installing with micromamba in $prefix: onnxruntime-cpp $onnxruntime_version"
        rm -rf "$prefix"
        # The mark comes last, so that an interrupted installation is not taken for a whole one.
        micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge \
            "onnxruntime-cpp=$onnxruntime_version=*cpu" >&2 && touch "$prefix/installed"
    ) 9>"$prefix.lock"
}

# Prints the folder.
unpack_official_onnxruntime() {
    local machine
    machine=$(uname -m)
    local sha256=${onnxruntime_sha256[$machine]:-}
    [[ -n $sha256 ]] || die "ONNX Runtime has no official archive for $machine"
    local name=onnxruntime-linux-${machine/x86_64/x64}-$onnxruntime_version
    local folder=$WEIR_CACHE_DIR/$name releases=https://github.com/microsoft/onnxruntime/releases
    if [[ ! -d $folder ]]; then
        download "$releases/download/v$onnxruntime_version/$name.tgz" "$folder.tgz" "$sha256"
        mkdir -p "$folder.part" &&
            tar -xzf "$folder.tgz" -C "$folder.part" --strip-components=1 &&
            mv -T "$folder.part" "$folder" || return 1
    fi
    echo "$folder"
}

# Exports WEIR_MODEL_DIR: the user's folder, else all-MiniLM-L6-v2 from Hugging Face.
ensure_model() {
    if [[ -z ${WEIR_MODEL_DIR:-} ]]; then
        WEIR_MODEL_DIR=$WEIR_CACHE_DIR/models/all-MiniLM-L6-v2
        local site=${HF_ENDPOINT:-https://huggingface.co}
        local files=$site/Xenova/all-MiniLM-L6-v2/resolve/751bff37182d3f1213fa05d7196b954e230abad9
        download "$files/tokenizer.json" "$WEIR_MODEL_DIR/tokenizer.json" \
            da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0
        download "$files/onnx/model.onnx" "$WEIR_MODEL_DIR/onnx/model.onnx" \
            759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e
    fi
    [[ -d $WEIR_MODEL_DIR ]] || die "WEIR_MODEL_DIR is $WEIR_MODEL_DIR, which is no folder"
    WEIR_MODEL_DIR=$(realpath "$WEIR_MODEL_DIR")
    export WEIR_MODEL_DIR
}

# All that examples/http needs to be built.
ensure_http_libraries() { ensure_packages libboost-dev nlohmann-json3-dev zlib1g-dev; }

# All that the embedding server and embed_file need to be built.
ensure_server_libraries() {
    ensure_http_libraries
    ensure_packages libicu-dev
    ensure_onnxruntime
}

# Lets CMake register the server's tests, which are in Python.
ensure_server_test_tools() {
    local venv
    venv=$(ensure_venv server-tests openai==3.76.1 pytest==9.2.0) || exit 1
    WEIR_CMAKE_ARGS+=("-DWEIR_SERVER_TEST_PYTHON=$venv/bin/python")
}
