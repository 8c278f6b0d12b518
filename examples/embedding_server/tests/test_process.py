"""Starting, flags and stopping."""

import signal
from pathlib import Path

import pytest
from harness import hold_until, texts_of
from served import WATCHDOG_S, run_to_end


def test_sigterm_finishes_what_was_accepted(start, background):
    names = ["medium", "word"] * 20
    server = start("--max-batch", 1)
    replies = {}
    for model in "minilm-bulk", "minilm":
        replies[model] = background(server.embed, texts_of(names), model)
        server.wait_for("accepted", len(names), model)
    server.process.terminate()
    assert "finishing" in server.process.stdout.readline()
    server.process.terminate()
    for reply in replies.values():
        reply.result().assert_embeds(names)
    assert server.process.wait(WATCHDOG_S) == 0


def test_interrupt_while_finishing_quits_at_once(start, background):
    server = start(*hold_until(2))
    stuck = background(server.embed, "Hello")
    server.wait_for("accepted", 1)
    server.process.terminate()
    assert "finishing" in server.process.stdout.readline()
    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(WATCHDOG_S) == -signal.SIGINT
    with pytest.raises(ConnectionError):
        stuck.result()


def test_listens_on_loopback_and_does_not_share_its_port(start):
    server = start()
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    listening = [row[1] for row in sockets if row[3] == "0A"]
    assert f"0100007F:{server.port:04X}" in listening

    second = run_to_end("--port", str(server.port))
    assert second.returncode == 1
    assert f"port {server.port}: Address already in use" in second.stderr


def test_bad_flag_is_named():
    for flags, message in [
        (["--prot", "1"], "unknown argument '--prot'"),
        (["8080"], "unknown argument '8080'"),
        (["--port"], "--port needs a value"),
        (["--port=70000"], "--port '70000': expected a whole number from 0 to 65535"),
        (["--instances", "-1"], "--instances '-1'"),
        (["--no-memory-retry"], "needs --memory-limit"),
        (["--max-batch", "8x"], "--max-batch '8x'"),
        *((["--memory-limit", size], f"'{size}': expected a size") for size in BAD_SIZES),
    ]:
        result = run_to_end(*flags)
        assert (result.returncode, result.stdout) == (2, "")
        assert message in result.stderr


BAD_SIZES = ["", "M", "0", "-1M", "64X", "1,5G", "nan", "inf", "1e3", "99999999999999999999G"]


def test_help_and_manual_list_the_same_flags():
    result = run_to_end("--help")
    assert result.returncode == 0
    offered = {line.split()[0] for line in result.stdout.splitlines() if line.startswith("  --")}
    manual = (Path(__file__).parents[3] / "docs" / "embedding-server.md").read_text("utf-8")
    rows = [line for line in manual.splitlines() if line.startswith("| `--")]
    assert "--port" in offered
    assert {row.split("`")[1].split()[0] for row in rows} == offered


def test_missing_or_broken_model_is_named(tmp_path):
    missing = run_to_end("--port", "0", "--model-dir", tmp_path)
    assert missing.returncode == 1
    assert f"no tokenizer.json in {tmp_path}" in missing.stderr

    (tmp_path / "tokenizer.json").write_text("<html>")
    broken = run_to_end("--port", "0", "--model-dir", tmp_path)
    assert broken.returncode == 1
    assert f"cannot load {tmp_path}/tokenizer.json" in broken.stderr
