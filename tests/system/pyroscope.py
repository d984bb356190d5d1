"""A stand-in for Pyroscope's /ingest that enforces its documented limits, and a reader of pprof."""
import gzip
import re
import subprocess
import threading
import time
from collections import Counter, namedtuple
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from tests.harness import ROOT

Sample = namedtuple("Sample", "stack labels values")
Upload = namedtuple("Upload", "service labels headers profile samples")


@cache
def profile_class():
    described = subprocess.check_output(["protoc", f"-I{ROOT}/proto", "-o/dev/stdout",
                                         "pprof.proto"])
    file, = descriptor_pb2.FileDescriptorSet.FromString(described).file
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    descriptor = pool.FindMessageTypeByName(f"{file.package}.Profile")
    if hasattr(message_factory, "GetMessageClass"):
        return message_factory.GetMessageClass(descriptor)
    return message_factory.MessageFactory(pool).GetPrototype(descriptor)


def read_pprof(plain):
    """The message, and its samples with their stacks as lists of names from the root."""
    profile = profile_class().FromString(plain)
    text = list(profile.string_table)
    functions = {function.id: text[function.name] for function in profile.function}
    names = {location.id: functions[location.line[0].function_id] for location in profile.location}
    assert text[0] == "" and 0 not in {*functions, *names, *(each.id for each in profile.mapping)}
    return profile, [Sample([names[id] for id in sample.location_id][::-1],
                            {text[label.key]: text[label.str] for label in sample.label},
                            list(sample.value)) for sample in profile.sample]


def stacks_of(samples, value=0):
    """As harness.folded() has them, weighed by that one of their values."""
    stacks = Counter()
    for sample in samples:
        stacks[";".join([sample.labels["process"], *sample.stack])] += sample.values[value]
    return stacks


class Pyroscope(BaseHTTPRequestHandler):
    """The server has `taken`, `violations`, `tries`, and `script`: answers to give first."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def check(self, plain):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        assert url.path == "/ingest" and query["format"] == "pprof"
        service, listed = re.fullmatch(r"([\w./-]+)\{([^}]*)\}", query["name"], re.A).groups()
        labels = dict(pair.split("=", 1) for pair in listed.split(","))
        assert len(plain) <= 2_000_000
        profile, samples = read_pprof(plain)
        for kind in *profile.sample_type, profile.period_type:
            assert profile.string_table[kind.type] in ("cpu", "wall")
            assert profile.string_table[kind.unit] == "nanoseconds"
        assert 0 < len(samples) <= 16000
        assert -3600 < profile.time_nanos / 1e9 - time.time() < 600
        assert int(query["from"]) == profile.time_nanos // 10**9 < int(query["until"])
        for sample in samples:
            assert len(sample.stack) <= 1000 and len(labels) + len(sample.labels) <= 30
            self.server.series.add(frozenset({**labels, **sample.labels}.items()))
        assert len(self.server.series) <= 5000
        for key, value in set().union(*self.server.series):
            assert re.fullmatch(r"\w+", key, re.A) and re.fullmatch(r"[^,}]+", value)
        # It would keep only one of two profiles in one millisecond of a series.
        assert all(other.profile.time_nanos // 10**6 != profile.time_nanos // 10**6
                   for other in self.server.taken), "a duplicate"
        return Upload(service, labels, self.headers, profile, samples)

    def judge(self, body):
        self.server.tries.append(time.monotonic())
        if self.server.script:
            return self.server.script.pop(0)
        try:
            upload = self.check(gzip.decompress(body))
        except Exception as error:
            self.server.violations.append(error)
            return 422, "violation"
        self.server.taken.append(upload)
        return 200, ""

    def do_POST(self):
        status, text = self.judge(self.rfile.read(int(self.headers["Content-Length"])))
        self.close_connection = not status
        if status:
            self.send_response(status)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())


@contextmanager
def pyroscope(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Pyroscope) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        server.taken, server.violations, server.tries, server.script = [], [], [], []
        server.series = set()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
        assert not server.violations
