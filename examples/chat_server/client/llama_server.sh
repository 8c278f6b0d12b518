#!/usr/bin/env bash
# Starts llama.cpp's own server so that the tests and the benchmark can treat it as one of ours: its
# first line of output gives its address, and comes once it is ready. A relative --model is one of
# set-up's. CMake fills in the two paths.
set -euo pipefail
cd "@chat_model_dir@"
exec "@llama_server@" --host 127.0.0.1 --offline --no-webui "$@" \
    > >(sed -un -e 's/.*server is listening on/listening on/p' -e '/ E /w /dev/stderr') 2>&1
