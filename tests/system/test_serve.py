"""perfc serve, with Go's pprof, Prometheus's promtool and a browser as its clients."""
import base64
import gzip
import os
import re
import shutil
import signal
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.browser import chromium
from tests.harness import (PERFC, ROOT, TIMEOUT, assert_stacks, perfc, run, start_ready, wait_for,
                           workload)
from tests.system.pyroscope import read_pprof, stacks_of

PROFILE = "/debug/pprof/profile"


class Server:
    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().strip()
        assert self.url, process.stderr.read()
        parts = urlsplit(self.url)
        self.address, self.token = parts.netloc, parts.query.removeprefix("token=")

    def ask(self, path, **headers):
        """Sends a request, and leaves the answer to be read."""
        connection = HTTPConnection(self.address, timeout=TIMEOUT)
        connection.request("GET", path,
                           headers={"Authorization": f"Bearer {self.token}", **headers})
        return connection

    def get(self, path, status=200, **headers):
        return answer(self.ask(path, **headers), status)

    def threads(self):
        return len(os.listdir(f"/proc/{self.process.pid}/task"))


def answer(connection, status=200):
    with closing(connection):
        response = connection.getresponse()
        body = response.read()
    assert response.status == status, body
    return body


@pytest.fixture
def serve(daemon, spawn, monkeypatch, work):
    device = daemon("--state-dir", work / "spool")
    monkeypatch.setenv("PERFD_DEVICE", device.address)
    monkeypatch.setenv("no_proxy", "*")
    servers = []

    def start(*options):
        servers.append(Server(spawn(PERFC, "serve", "--http", ":0", *options)))
        servers[-1].daemon = device.process
        return servers[-1]
    yield start
    for server in servers:
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(TIMEOUT) == 0


@pytest.fixture
def server(serve, spawn):
    busy = start_ready(spawn, workload("chain.c"), 60)
    perfc("capture", "start", "web", "-e", "cpu-clock", "-f", 2000, "-p", busy.pid)
    return serve()


def promtool():
    """Debian's package of it would start a server, so that is only unpacked."""
    if found := shutil.which("promtool"):
        return found
    root = ROOT / "build" / "prometheus" / "root"
    run(ROOT / "init/packaging/unpack-debian", run("dpkg", "--print-architecture").stdout.strip(),
        root, "prometheus")
    return root / "usr/bin/promtool"


def test_profiles_at_once_and_for_go_pprof(server):
    slow = server.ask(f"{PROFILE}?seconds=3600")
    scrapes = [server.ask(f"{PROFILE}?seconds=1") for _ in range(3)]
    for kind in "allocs", "block", "goroutine", "mutex", "heap":
        server.get(f"/debug/pprof/{kind}?seconds=3600", 404)

    def pprof(query, **how):
        return run("go", "tool", "pprof", "-top", "-seconds", 1, f"http://{query}",
                   env={**os.environ, "HOME": os.getcwd()}, **how)

    top = pprof(f"any:{server.token}@{server.address}{PROFILE}").stdout
    assert "Type: cpu" in top and "Duration: 1s" in top
    assert re.search(r"cum%\n.* hot\n", top)
    assert "give the token" in pprof(server.address + PROFILE, code=1).stderr

    for scrape in scrapes:
        profile, samples = read_pprof(gzip.decompress(answer(scrape)))
        assert_stacks(stacks_of(samples), ";hot$", "^chain;.*;main;outer;work;hot$", at_least=10)
        assert {key for sample in samples for key in sample.labels} <= {"process", "cgroup",
                                                                        "container"}
        assert all(sample.values[1] == sample.values[0] * 500_000 for sample in samples)
    since, until = ("%d.%09d" % divmod(profile.time_nanos + ns, 10**9) for ns in (0, 10**9))
    _, again = read_pprof(gzip.decompress(server.get(f"{PROFILE}?since={since}&until={until}")))
    assert stacks_of(again) == stacks_of(samples)

    slow.close()
    wait_for(lambda: server.threads() == 1, "the abandoned request to end")


def test_requests_are_bounded_and_do_not_delay_the_end(server):
    waiting = [server.ask(f"{PROFILE}?seconds=3600") for _ in range(8)]
    wait_for(lambda: server.threads() == 9, "all to be under way")
    assert b"too many" in server.get(PROFILE, 503)
    server.get("/metrics")
    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(TIMEOUT) == 0
    for connection in waiting:
        connection.close()


def test_bad_queries_are_explained(server):
    for query, status, words in [("seconds=x", 400, "whole number"), ("since=x", 400, "since"),
                                 ("seconds=9999", 400, "at most"), ("capture=no", 404, "no"),
                                 ("since=1m&until=2m", 400, "before"), ("x", 400, "KEY=VALUE"),
                                 ("since=2h&until=1h", 404, "no samples")]:
        assert words in server.get(f"{PROFILE}?{query}", status).decode()
    server.get("/report?since=2h&until=1h", 404)
    perfc("capture", "stop", "web")
    assert b"stopped" in server.get(PROFILE, 503)
    perfc("capture", "start", "two", "-e", "cpu-clock", "-p", os.getpid())
    assert b"capture=NAME" in server.get(PROFILE, 400)


def test_metrics(server):
    def metrics():
        text = server.get("/metrics").decode()
        lines = re.findall(r"^(\S+) (\S+)$", text, re.M)
        return text, {name: float(value) for name, value in lines}

    wait_for(lambda: metrics()[1]['perfd_capture_samples{capture="web"}'], "samples")
    text, values = metrics()
    run(promtool(), "check", "metrics", input=text)
    assert values["perfd_up"] == values['perfd_capture_running{capture="web"}'] == 1
    assert values['perfd_capture_frequency_hertz{capture="web"}'] == 2000
    os.killpg(server.daemon.pid, signal.SIGKILL)
    server.daemon.wait()
    assert metrics()[1] == {"perfd_up": 0}
    server.get(PROFILE, 503)


def test_a_report_in_a_browser(server):
    server.get(f"{PROFILE}?seconds=1")
    with chromium() as page:
        page.driver.get(server.url)
        page.find("button").click()
        wait_for(lambda: "/report?" in page.driver.current_url, "the report")
        wait_for(lambda: page.script("return document.readyState") == "complete", "it to load")
        page.settle().click("Functions")
        assert "hot" in page.texts("body *")


def test_the_token(serve):
    server = serve()
    assert server.address.startswith("127.0.0.1:") and server.token != serve().token
    for path in "/", "/metrics", "/report", PROFILE:
        for wrong in "", server.token[:-1], server.token * 2:
            server.get(f"{path}?token={wrong}", 401, Authorization=f"Bearer {wrong}")
            server.get(path, 401,
                       Authorization="Basic " + base64.b64encode(f"a:{wrong}".encode()).decode())
    server.get(f"/?token={server.token}", Authorization="")

    Path("token").write_text("0123456789abcdef\r\n")
    server = serve("--http-token-file", "token")
    assert not server.token
    server.get("/", Authorization="bearer 0123456789abcdef")
    for weak in "", "short":
        Path("token").write_text(weak)
        perfc("serve", "--http", ":0", "--http-token-file", "token", code=1)
    assert "in use" in perfc("serve", "--http", server.address, code=1).stderr


def test_without_a_token_foreign_names_are_refused(serve):
    server = serve("--no-token", "--allow-host", "mine.test")
    for host in server.address, "localhost:1", "[::1]:1", "MINE.test":
        server.get("/metrics", Host=host)
    for host in "other.test", "127.0.0.1.other.test", "localhost.other.test:1", "":
        server.get("/metrics", 403, Host=host)
