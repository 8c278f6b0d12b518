"""A server process to test, which is $SERVER, and the fixtures that start it."""

import http.client
import json
import os
import resource
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest

PROGRAM = os.environ["SERVER"]
WATCHDOG_S = 150


def run_to_end(*flags):
    return subprocess.run([PROGRAM, *flags], capture_output=True, text=True, timeout=WATCHDOG_S)


def wait_until(condition):
    """Returns what `condition` gives, as soon as that is true."""
    deadline = time.monotonic() + WATCHDOG_S
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return result


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: dict

    def assert_error(self, status, code, mentions, param=None):
        assert self.status == status, self.body
        error = self.body["error"]
        assert set(error) == {"message", "type", "param", "code"}
        assert (error["code"], error["param"]) == (code, param)
        assert mentions in error["message"]


def response_on(connection):
    """Reads the head of a socket's next response. The result reads the body."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


def reply_on(connection, parse=json.loads):
    response = response_on(connection)
    return Reply(response.status, response.headers, parse(response.read()))


class Served:
    program = PROGRAM

    def __init__(self, *flags, stderr=None, file_limits=None):
        """`file_limits` are the soft and hard limit of open files with which it starts."""
        limit = ["prlimit", "--nofile={}:{}".format(*file_limits)] if file_limits else []
        command = [*limit, self.program, "--port", 0, *flags]
        self.process = subprocess.Popen(
            map(str, command), stdout=subprocess.PIPE, stderr=stderr, text=True
        )
        self.sockets = ExitStack()
        greeting = self.process.stdout.readline()
        assert greeting.startswith("listening on ")
        self.url = greeting.split()[-1]
        self.port = urlsplit(self.url).port

    def kill(self):
        status = self.process.poll()
        self.process.kill()
        self.process.communicate()
        self.sockets.close()
        assert status in (None, 0, -2), "the server crashed"

    def request(self, method, path, body=None, headers=None, parse=json.loads):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=WATCHDOG_S)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, parse(response.read()))
        finally:
            connection.close()

    def get_text(self, path):
        reply = self.request("GET", path, parse=bytes.decode)
        assert reply.status == 200, reply.body
        return reply.body

    def connect(self, sends=b""):
        """A socket that has sent those bytes. It is closed when the server is killed."""
        connection = socket.create_connection(("127.0.0.1", self.port), WATCHDOG_S)
        self.sockets.enter_context(connection).sendall(sends)
        return connection

    def open_idle_connections(self, count):
        """Each has had one answer, and is kept alive."""
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        connections = [self.connect(b"GET /health HTTP/1.1\r\n\r\n") for _ in range(count)]
        assert all(reply_on(connection).status == 200 for connection in connections)
        return connections

    def count_of(self, kind):
        """Of its open files ("fd") or its threads ("task")."""
        return len(list(Path(f"/proc/{self.process.pid}/{kind}").iterdir()))

    def show_page(self, profile):
        """The live page as a browser has drawn it, without its script."""
        browser = os.environ.get("WEIR_CHROMIUM") or shutil.which("chromium")
        flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
        flags += " disable-component-update disable-sync dump-dom virtual-time-budget=700"
        flags += " no-sandbox" * (os.geteuid() == 0)
        command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={profile}"]
        page = subprocess.run(
            [*command, self.url], capture_output=True, text=True, timeout=WATCHDOG_S
        )
        assert page.returncode == 0, page.stderr
        return page.stdout.split("<script>")[0]


@pytest.fixture
def background():
    """Runs a call on another thread, and returns its future."""
    with ThreadPoolExecutor(max_workers=64) as pool:
        yield pool.submit


@pytest.fixture
def start(background, server_class):
    """Starts a server with the given flags. It ends before `background`, so no call is stuck.

    Each folder's conftest.py gives its own kind of Served as the fixture `server_class`.
    """
    with ExitStack() as servers:

        def start_server(*flags, **options):
            server = server_class(*flags, **options)
            servers.callback(server.kill)
            return server

        yield start_server
