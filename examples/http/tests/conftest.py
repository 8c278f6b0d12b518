import pytest
from served import Served, wait_until


class Steered(Served):
    """server.cpp."""

    def counts(self):
        return self.request("GET", "/counts").body

    def wait_for(self, counter, least):
        wait_until(lambda: self.counts()[counter] >= least)

    def hold(self, version=b"1.1"):
        """A socket whose request waits in its handler."""
        before = self.counts()["held"]
        connection = self.connect(b"GET /hold HTTP/%s\r\n\r\n" % version)
        self.wait_for("held", before + 1)
        return connection

    def tell_held(self, action, text=""):
        assert self.request("POST", f"/held/{action}", text.encode()).status == 200

    def echo(self, body, headers=None):
        return self.request("POST", "/echo", body, headers, parse=bytes)


@pytest.fixture
def server_class():
    return Steered
