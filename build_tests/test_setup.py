"""./run and scripts/setup/, against stand-ins for the network and the package manager."""

import fcntl
import hashlib
import os
import pty
import shutil
import termios
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support import ROOT, run

CONTENT = bytes(range(256)) * 64
BASIC_TOOLS = "chmod curl dirname env flock mkdir mv realpath rm sed sha256sum sort uname"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


def shell(tmp_path, script, env=None, **options):
    env = {
        "WEIR_CACHE_DIR": tmp_path / "a cache",
        "no_proxy": "127.0.0.1",
        "WEIR_NO_INSTALL": "",
        "WEIR_USE_SUDO": "",
        **(env or {}),
    }
    prelude = f'set -euo pipefail; source "{ROOT}/scripts/setup/common.sh"'
    command = shutil.which("bash"), "-c", f"{prelude}\n{script}"
    # In a session of its own it has no terminal, even if these tests have one.
    return run(*command, cwd=tmp_path, env=env, start_new_session=True, **options)


class Site(BaseHTTPRequestHandler):
    """Serves CONTENT, as the server's `manner` says."""

    def do_GET(self):
        asked = self.headers.get("Range")
        self.server.ranges.append(asked)
        if self.server.manner == "missing":
            self.send_error(404)
            return
        start = int(asked[6:-1]) if asked and self.server.manner != "no_ranges" else 0
        if start >= len(CONTENT):
            self.send_error(416)
            return
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(CONTENT) - 1}/{len(CONTENT)}")
        self.send_header("Content-Length", len(CONTENT) - start)
        self.end_headers()
        self.wfile.write(CONTENT[start : 1000 if self.server.manner == "cut_short" else None])


@pytest.fixture
def site():
    with HTTPServer(("127.0.0.1", 0), Site) as server:
        server.manner, server.ranges = "whole", []
        server.download = f"download http://127.0.0.1:{server.server_port}/file 'a file'"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_download_happens_once(tmp_path, site):
    shell(tmp_path, f"{site.download} {SHA256}; {site.download} {SHA256}")
    assert (tmp_path / "a file").read_bytes() == CONTENT
    assert site.ranges == [None]


@pytest.mark.parametrize("then", ["whole", "no_ranges"])
def test_an_interrupted_download_is_finished_by_the_next(tmp_path, site, then):
    site.manner = "cut_short"
    assert "run again to resume" in shell(tmp_path, f"{site.download} {SHA256}", fails=True)
    assert not (tmp_path / "a file").exists()
    site.manner = then
    shell(tmp_path, f"{site.download} {SHA256}")
    assert (tmp_path / "a file").read_bytes() == CONTENT
    assert site.ranges[1] == "bytes=1000-"


def test_a_download_interrupted_after_its_last_byte_is_kept(tmp_path, site):
    (tmp_path / "a file.part").write_bytes(CONTENT)
    shell(tmp_path, f"{site.download} {SHA256}")
    assert (tmp_path / "a file").read_bytes() == CONTENT


def test_a_download_with_the_wrong_checksum_is_discarded(tmp_path, site):
    assert "SHA-256" in shell(tmp_path, f"{site.download} {'0' * 64}", fails=True)
    assert not (tmp_path / "a file").exists()
    assert not (tmp_path / "a file.part").exists()


def test_nothing_is_downloaded_without_a_checksum(tmp_path, site):
    assert "needs the SHA-256" in shell(tmp_path, site.download, fails=True)
    assert site.ranges == []


def test_a_file_that_was_put_in_place_is_checked_and_kept(tmp_path, site):
    (tmp_path / "a file").write_bytes(CONTENT[:1000])
    assert "remove it" in shell(tmp_path, f"{site.download} {SHA256}", fails=True)
    assert (tmp_path / "a file").read_bytes() == CONTENT[:1000]


def test_an_error_page_is_not_taken_for_the_file(tmp_path, site):
    site.manner = "missing"
    assert "404" in shell(tmp_path, f"{site.download} {SHA256}", fails=True)
    assert not (tmp_path / "a file").exists()


def test_an_onnx_runtime_that_is_not_the_official_one_is_refused(tmp_path):
    stand_in = 'fetch_rest() { echo forged > "$2"; }'
    script = f'source "{ROOT}/scripts/setup/model.sh"; {stand_in}; unpack_official_onnxruntime'
    assert "does not have the SHA-256" in shell(tmp_path, script, fails=True)


def machine(tmp_path, **programs):
    """The environment of a machine with a few basic tools, and these shell scripts as programs."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for tool in BASIC_TOOLS.split():
        (folder / tool).symlink_to(shutil.which(tool))
    for name, script in programs.items():
        program = folder / name.replace("_", "-")
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
    return {"PATH": folder, "HOME": tmp_path, "CARGO_HOME": tmp_path / "none"}


DEBIAN = {
    "apt_get": 'echo "$*" >> apt.log',
    "dpkg_query": 'case "$*" in *present) echo installed;; *) exit 1;; esac',
}
SUDO = ': > sudo.log; exec "$@"'


def test_only_missing_packages_are_installed_and_they_are_named(tmp_path):
    env = machine(tmp_path, **DEBIAN, id="echo 0", sudo=SUDO)
    assert shell(tmp_path, "ensure_packages present; ensure_commands sed", env) == ""
    output = shell(
        tmp_path, "ensure_packages present absent; ensure_commands ninja:ninja-build", env
    )
    assert (
        output == "==> Installing with apt-get: absent\n==> Installing with apt-get: ninja-build\n"
    )
    installs = [
        line for line in (tmp_path / "apt.log").read_text().splitlines() if "install " in line
    ]
    assert [line.split()[-1] for line in installs] == ["absent", "ninja-build"]
    assert not (tmp_path / "sudo.log").exists()


@pytest.mark.parametrize(
    ("answer", "agrees"), [("y\n", True), ("Yes\n", True), ("\n", False), ("yikes\n", False)]
)
def test_sudo_is_used_only_if_the_user_agrees(tmp_path, answer, agrees):
    env = machine(tmp_path, **DEBIAN, id="echo 1000", sudo=SUDO)
    keyboard, terminal = pty.openpty()
    with open(keyboard, "r+b", buffering=0) as user, open(terminal):
        user.write(answer.encode())
        shell(
            tmp_path,
            "ensure_packages absent",
            env,
            fails=not agrees,
            preexec_fn=lambda: fcntl.ioctl(terminal, termios.TIOCSCTTY, 0),
        )
        os.write(terminal, b"end")
        screen = b""
        while not screen.endswith(b"end"):
            screen += user.read(1024)
    assert b"Use sudo to install absent with apt-get? [y/N]" in screen
    assert (tmp_path / "sudo.log").exists() == (tmp_path / "apt.log").exists() == agrees


def test_without_a_terminal_sudo_needs_consent_beforehand(tmp_path):
    env = machine(tmp_path, **DEBIAN, id="echo 1000", sudo=SUDO)
    output = shell(tmp_path, "ensure_packages absent", env, fails=True, input="y\n")
    assert "WEIR_USE_SUDO=1" in output
    assert output.endswith("sudo apt-get install absent\n")
    assert not (tmp_path / "sudo.log").exists()
    shell(tmp_path, "ensure_packages absent", env | {"WEIR_USE_SUDO": "1"})
    assert (tmp_path / "sudo.log").exists()


@pytest.mark.parametrize(
    ("programs", "extra"),
    [
        pytest.param({**DEBIAN, "id": "echo 1000"}, {}, id="no_sudo"),
        pytest.param({**DEBIAN, "id": "echo 0"}, {"WEIR_NO_INSTALL": "1"}, id="told_not_to"),
        pytest.param({"apt_get": "exit 100", "id": "echo 0"}, {}, id="apt_fails"),
    ],
)
def test_what_cannot_be_installed_is_named(tmp_path, programs, extra):
    env = machine(tmp_path, **programs) | extra
    output = shell(tmp_path, "ensure_commands ninja:ninja-build", env, fails=True)
    last_line = output.splitlines()[-1]
    assert last_line.startswith("error: install")
    assert last_line.endswith(" ninja-build")
    assert not (tmp_path / "apt.log").exists()


def test_a_system_without_apt_is_told_what_to_install(tmp_path):
    # It may have dpkg all the same, to build packages with.
    env = machine(tmp_path, dpkg_query="exit 1")
    output = shell(tmp_path, "ensure_commands sed c++:g++ cmake", env, fails=True)
    assert [line.strip() for line in output.splitlines()[1:]] == [
        "a C++ compiler (on Debian: g++)",
        "cmake (on Debian: cmake)",
    ]
    assert "ICU, with headers" in shell(tmp_path, "ensure_packages libicu-dev", env)


def test_a_failed_build_names_the_libraries_that_were_not_found(tmp_path):
    cmake = '[ "$1" = -S ] && echo "-- Skipping examples/http: it needs Boost"'
    programs = {"cc": "", "c++": "", "ninja": "", "nproc": "", "cargo": "echo cargo 1.100.0"}
    env = machine(tmp_path, **programs, cmake=cmake) | {"WEIR_BUILD_DIR": tmp_path / "tree"}
    output = shell(tmp_path, "build_targets server", env, fails=True)
    assert output.endswith("examples/http: it needs Boost\nerror: could not build server\n")


INSTALLER = b"""#!/bin/sh
    mkdir -p "$CARGO_HOME/bin" && cd "$CARGO_HOME/bin"
    printf '#!/bin/sh\\necho cargo 1.100.0' > cargo && chmod +x cargo
"""
TRUST_INSTALLER = f"rustup_sha256[$(uname -m)]={hashlib.sha256(INSTALLER).hexdigest()}"


@pytest.fixture
def old_rust(tmp_path):
    """The environment of a machine whose Rust is too old, and whose mirror has INSTALLER."""
    path = shell(tmp_path, "echo archive/$rustup_version/$(uname -m)-unknown-linux-gnu").strip()
    (tmp_path / path).mkdir(parents=True)
    (tmp_path / path / "rustup-init").write_bytes(INSTALLER)
    env = machine(tmp_path, cc="", cargo="echo cargo 1.63.0")
    return env | {"RUSTUP_UPDATE_ROOT": f"file://{tmp_path}"}


def test_a_rust_that_is_too_old_is_replaced_by_one_in_the_cache(tmp_path, old_rust):
    output = shell(tmp_path, f"{TRUST_INSTALLER}; ensure_cargo; cargo --version", old_rust)
    assert output.endswith("cargo 1.100.0\n")
    assert (
        shell(tmp_path, "ensure_cargo; command -v cargo", old_rust)
        == f"{tmp_path}/a cache/rust/cargo/bin/cargo\n"
    )


def test_an_installer_that_is_not_rustups_own_is_not_run(tmp_path, old_rust):
    output = shell(tmp_path, "ensure_cargo", old_rust, fails=True)
    assert "does not have the SHA-256" in output
    assert "install Rust 1.85 or later" in output
    assert not (tmp_path / "a cache/rust/cargo").exists()


def test_rust_is_only_named_if_nothing_may_be_installed(tmp_path, old_rust):
    env = old_rust | {"WEIR_NO_INSTALL": "1"}
    output = shell(tmp_path, f"{TRUST_INSTALLER}; ensure_cargo", env, fails=True)
    assert output.startswith("error: install Rust 1.85 or later")
    assert not (tmp_path / "a cache").exists()


def test_rusts_linters_are_only_named_if_nothing_may_be_installed(tmp_path):
    cargo = '[ "$1" = --version ] && echo cargo 1.100.0'
    env = machine(tmp_path, cc="", cargo=cargo, rustup=": > rustup.log")
    output = shell(tmp_path, "ensure_rust_linters", env | {"WEIR_NO_INSTALL": "1"}, fails=True)
    assert output.endswith("rustup component add rustfmt clippy\n")
    assert not (tmp_path / "rustup.log").exists()
    shell(tmp_path, "ensure_rust_linters", env)
    assert (tmp_path / "rustup.log").exists()


@pytest.mark.parametrize("arguments", ["dance", "test dance"])
def test_run_refuses_what_it_does_not_know(tmp_path, arguments):
    output = run(ROOT / "run", *arguments.split(), cwd=tmp_path, fails=True)
    assert "'dance'" in output
    assert "Usage: ./run" in output


CHAT_SETUP = f'source "{ROOT}/scripts/setup/model.sh"; source "{ROOT}/scripts/setup/chat.sh"'


def test_llama_cpp_needs_no_conda_if_the_user_has_a_build(tmp_path):
    env = machine(tmp_path, cat="exit 1")
    script = f'{CHAT_SETUP}; ensure_llama; echo "${{WEIR_CMAKE_ARGS[0]}}"'
    advice = shell(tmp_path, script, env | {"LLAMA_ROOT": ""}, fails=True)
    assert "Install micromamba, mamba or conda" in advice
    assert "set LLAMA_ROOT" in advice
    assert shell(tmp_path, script, env | {"LLAMA_ROOT": "bin"}) == f"-DLLAMA_ROOT={tmp_path}/bin\n"


def test_a_chat_model_that_is_not_its_makers_is_refused(tmp_path):
    script = f'{CHAT_SETUP}; fetch_rest() {{ echo forged > "$2"; }}; ensure_chat_model q8'
    assert "does not have the SHA-256" in shell(tmp_path, script, fails=True)
    assert not list(tmp_path.rglob("*.gguf"))
