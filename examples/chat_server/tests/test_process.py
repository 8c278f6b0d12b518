"""Starting, flags and stopping."""

from pathlib import Path

from harness import SCRIPT, events_on, text_of
from served import WATCHDOG_S, reply_on, run_to_end


def test_sigterm_finishes_what_was_accepted(toy):
    server = toy("--max-running", 1)
    held = server.hold()
    whole, stream = server.send("X"), server.send("X", stream=True)
    server.wait_for(2, "sequences", "waiting")
    server.process.terminate()
    assert "finishing" in server.process.stdout.readline()
    held.close()
    assert text_of(reply_on(whole)) == SCRIPT
    assert "".join(it["choices"][0]["text"] for it in events_on(stream)) == SCRIPT
    assert server.process.wait(WATCHDOG_S) == 0


def test_listens_on_loopback_and_holds_idle_connections(toy):
    server = toy()
    assert server.url.startswith("http://127.0.0.1:")
    server.open_idle_connections(5000)
    assert text_of(server.complete("X")) == SCRIPT
    assert server.count_of("fd") > 5000


def test_model_that_cannot_be_served_is_refused_at_the_start(tmp_path):
    (tmp_path / "page.gguf").write_text("<html>")
    for flags, status, message in [
        (["--model", "sliding.gguf"], 1, "sliding-window attention, so the generator cannot count"),
        (["--model", tmp_path / "page.gguf"], 1, f"cannot load {tmp_path}/page.gguf"),
        (["--model", "absent.gguf"], 1, "there is no file absent.gguf"),
        (["--model", "toy.gguf", "--weights", "q8"], 2, "cannot go with --model"),
        (["--weights", "f16"], 2, "expected q8 or f32"),
    ]:
        result = run_to_end("--port", "0", *flags)
        assert (result.returncode, result.stdout) == (status, "")
        assert message in result.stderr


def test_help_and_manual_list_the_same_flags():
    lines = run_to_end("--help").stdout.splitlines()
    offered = {line.split()[0] for line in lines if line.startswith("  --")}
    manual = (Path(__file__).parents[3] / "docs" / "chat-server.md").read_text("utf-8")
    rows = [line for line in manual.splitlines() if line.startswith("| `--")]
    assert "--context" in offered
    assert {row.split("`")[1].split()[0] for row in rows} == offered
