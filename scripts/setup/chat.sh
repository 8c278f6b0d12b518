# shellcheck shell=bash
# llama.cpp and the model, for the chat server. Source it after common.sh and model.sh.

llama_build=9222

# Exports LLAMA_ROOT: the user's, else conda-forge's build for the processor.
ensure_llama() {
    if [[ -n ${LLAMA_ROOT:-} ]]; then
        [[ -d $LLAMA_ROOT ]] || die "LLAMA_ROOT is $LLAMA_ROOT, which is no folder"
        LLAMA_ROOT=$(realpath "$LLAMA_ROOT")
    else
        LLAMA_ROOT=$(ensure_conda_env llama "llama.cpp=$llama_build=cpu*") ||
            die "could not get llama.cpp. To use a build of your own, run" \
                "'cmake -B build && cmake --build build' in its source (tag b$llama_build)," \
                "and set LLAMA_ROOT to that source folder"
    fi
    export LLAMA_ROOT
    WEIR_CMAKE_ARGS+=("-DLLAMA_ROOT=$LLAMA_ROOT" "-DWEIR_CACHE_DIR=$WEIR_CACHE_DIR")
}

# All that the chat server needs to be built.
ensure_chat_libraries() {
    ensure_http_libraries
    ensure_llama
}

# Prints a Python that can write GGUF.
gguf_python() {
    local venv
    venv=$(ensure_venv gguf gguf==0.19.0 numpy==2.2.6) || exit 1
    echo "$venv/bin/python"
}

# download_chat_model FOLDER
download_chat_model() {
    local site=${HF_ENDPOINT:-https://huggingface.co} revision=12fd25f77366fa6b3b4b768ec3050bf629380bac
    local name sha256
    while read -r -u 3 name sha256; do
        download "$site/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/$revision/$name" "$1/$name" "$sha256"
    done 3<<'END'
config.json 8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a
tokenizer.json 9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c
tokenizer_config.json 4ec77d44f62efeb38d7e044a1db318f6a939438425312dfa333b8382dbad98df
model.safetensors 5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c
END
}

# ensure_chat_model q8|f32
# Makes a GGUF of SmolLM2-135M-Instruct from its makers' files, where the server looks for it.
ensure_chat_model() {
    local folder=$WEIR_CACHE_DIR/models/SmolLM2-135M-Instruct
    local file=$folder/$1.gguf
    mkdir -p "$folder" || die "cannot create $folder"
    (
        flock 8
        [[ ! -f $file ]] || exit 0
        download_chat_model "$folder"
        local python
        python=$(gguf_python) || exit 1
        say "Converting the model to $file"
        # It gets its name last, so that an interrupted conversion is not taken for a whole one.
        "$python" "$WEIR_ROOT/examples/chat_server/convert_model.py" "$folder" "$1" "$file.part" >&2 ||
            die "could not convert the model in $folder"
        mv "$file.part" "$file"
    ) 8>"$file.lock" || exit 1
}

# ensure_chat_model_for SERVER_FLAG...
# Fetches the model that the server would load with those flags. It judges the flags itself.
ensure_chat_model_for() {
    if [[ " $* " =~ \ (--model[\ =]|--help\ |-h\ ) ]]; then
        return
    elif [[ " $* " =~ \ --weights[\ =]f32\  ]]; then
        ensure_chat_model f32
    else
        ensure_chat_model q8
    fi
}

# Lets CMake register the chat server's tests.
ensure_chat_test_tools() {
    ensure_chat_model f32
    ensure_server_test_tools
    local python
    python=$(gguf_python) || exit 1
    WEIR_CMAKE_ARGS+=("-DWEIR_GGUF_PYTHON=$python")
}
