"""./run and scripts/setup/, against stand-ins for the network and the package manager."""

import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support import ROOT, run

CONTENT = bytes(range(256)) * 64
BASIC_TOOLS = "chmod curl dirname env flock mkdir mv realpath sed sort uname"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


def shell(tmp_path, script, env=None, **options):
    env = {
        "WEIR_CACHE_DIR": tmp_path / "a cache",
        "no_proxy": "127.0.0.1",
        "WEIR_NO_INSTALL": "",
        **(env or {}),
    }
    prelude = f'set -euo pipefail; source "{ROOT}/scripts/setup/common.sh"'
    return run(shutil.which("bash"), "-c", f"{prelude}\n{script}", cwd=tmp_path, env=env, **options)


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
    assert "run again to resume" in shell(tmp_path, site.download, fails=True)
    assert not (tmp_path / "a file").exists()
    site.manner = then
    shell(tmp_path, site.download)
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


def test_an_error_page_is_not_taken_for_the_file(tmp_path, site):
    site.manner = "missing"
    assert "404" in shell(tmp_path, site.download, fails=True)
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


def test_only_missing_packages_are_installed_and_they_are_named(tmp_path):
    env = machine(tmp_path, **DEBIAN, id="echo 1000", sudo=': > sudo.log; exec "$@"')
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
    assert (tmp_path / "sudo.log").exists()


@pytest.mark.parametrize(
    ("programs", "extra"),
    [
        pytest.param({**DEBIAN, "id": "echo 1000"}, {}, id="no_sudo"),
        pytest.param({**DEBIAN, "id": "echo 0"}, {"WEIR_NO_INSTALL": "1"}, id="told_not_to"),
        pytest.param({"apt_get": "exit 100", "id": "echo 0"}, {}, id="apt_fails"),
        pytest.param({}, {}, id="not_debian"),
    ],
)
def test_what_cannot_be_installed_is_named(tmp_path, programs, extra):
    env = machine(tmp_path, **programs) | extra
    output = shell(tmp_path, "ensure_commands ninja:ninja-build", env, fails=True)
    last_line = output.splitlines()[-1]
    assert last_line.startswith("error: install")
    assert last_line.endswith(" ninja-build")
    assert not (tmp_path / "apt.log").exists()


def test_a_rust_that_is_too_old_is_replaced_by_one_in_the_cache(tmp_path):
    env = machine(tmp_path, cc="", cargo="echo cargo 1.63.0")
    env["RUSTUP_UPDATE_ROOT"] = f"file://{tmp_path}"
    assert "install Rust 1.85 or later" in shell(tmp_path, "ensure_cargo", env, fails=True)

    installer = (
        tmp_path / "dist" / f"{run('uname', '-m').strip()}-unknown-linux-gnu" / "rustup-init"
    )
    installer.parent.mkdir(parents=True)
    installer.write_text("""#!/bin/sh
        mkdir -p "$CARGO_HOME/bin" && cd "$CARGO_HOME/bin"
        printf '#!/bin/sh\\necho cargo 1.100.0' > cargo && chmod +x cargo
    """)
    assert shell(tmp_path, "ensure_cargo; cargo --version", env).endswith("cargo 1.100.0\n")
    assert (
        shell(tmp_path, "ensure_cargo; command -v cargo", env)
        == f"{tmp_path}/a cache/rust/cargo/bin/cargo\n"
    )


@pytest.mark.parametrize("arguments", ["dance", "test dance"])
def test_run_refuses_what_it_does_not_know(tmp_path, arguments):
    output = run(ROOT / "run", *arguments.split(), cwd=tmp_path, fails=True)
    assert "'dance'" in output
    assert "Usage: ./run" in output
