from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.register_assert_rewrite("harness")

from harness import Server  # noqa: E402


@pytest.fixture
def background():
    """Runs a call on another thread, and returns its future."""
    with ThreadPoolExecutor(max_workers=64) as pool:
        yield pool.submit


@pytest.fixture
def start(background):
    """Starts a server with the given flags. It ends before `background`, so no call is stuck."""
    servers = []

    def start_server(*flags, **options):
        servers.append(Server(*flags, **options))
        return servers[-1]

    yield start_server
    for server in servers:
        server.kill()
