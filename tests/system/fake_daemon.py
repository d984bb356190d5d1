"""A stand-in for perfd that says whatever a test wants: lies, and hardware that is not here."""
import socket
import struct
import subprocess
import threading
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from tests.harness import ROOT, TIMEOUT

PREAMBLE = b"PERFD\r\n\x1a"
CLOCK = {"name": "cpu-clock", "type": 1, "frequency": 1000}
DEVICE = {"arch": "ARCH_X86_64", "hostname": "fake", "kernel_release": "6.1", "boot_id": "b007",
          "page_size": 4096, "online_cpus": [0, 1], "cpu_count": 2, "may_sample": True,
          "max_sample_rate": 31000}


@cache
def message_class(name):
    described = subprocess.check_output(
        ["protoc", f"-I{ROOT}/proto", "--include_imports", "-o/dev/stdout", "session.proto"])
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(described).file:
        pool.Add(file)
    descriptor = pool.FindMessageTypeByName(f"perfd.{name}")
    if hasattr(message_factory, "GetMessageClass"):
        return message_factory.GetMessageClass(descriptor)
    return message_factory.MessageFactory(pool).GetPrototype(descriptor)


def frame(**fields):
    packed = message_class("Reply")(**fields).SerializeToString()
    return struct.pack("<I", len(packed)) + packed


def head(**changes):
    return {"segment_head": {"boot_id": "b007", "events": [CLOCK], "arch": "ARCH_X86_64",
                             "cpu_count": 2, "clock_ns": 1, "wall_ns": 10**18, **changes}}


class FakeDaemon:
    """Sends `stream` (replies as dicts, or bytes) after the start, and then `end` unless None.

    An answer is a dict of Reply's fields, or a function from the request's body to one.
    """

    def __init__(self, address, stream=(), end=(), **answers):
        self.stream, self.end, self.requests = stream, end, []
        self.address = address
        self.answers = {
            "hello": {"hello": {"min_version": 1, "max_version": 1, "software": "fake"}},
            "describe": {"device": DEVICE},
            "catalog": {"entries": {}},
            "probe": lambda probe: {"probed": {"problems": [""] * len(probe.events)}},
            "start": {"state": {"sampling": True}},
            **answers}

    def asked(self, kind):
        return [getattr(request, kind) for request in self.requests if request.HasField(kind)]

    def respond(self, request):
        kind = request.WhichOneof("kind")
        answer = self.answers.get(kind)
        answer = answer(getattr(request, kind)) if callable(answer) else answer
        if isinstance(answer, bytes) or not answer:
            return answer or b""
        replies = [{"id": request.id, **answer}]
        if kind == "start" and "state" in answer:
            events = [{field.name: value for field, value in event.ListFields()}
                      for event in request.start.events]
            first = [] if request.start.counting else [head(events=events)]
            stream = list(self.stream)
            if stream and isinstance(stream[0], dict) and "segment_head" in stream[0]:
                first = [stream.pop(0)]
            replies = first + replies + stream + [{"end": dict(self.end or {})}] * (
                self.end is not None)
        return b"".join(each if isinstance(each, bytes) else frame(**each) for each in replies)

    def serve(self, listener):
        with suppress(OSError), listener.accept()[0] as peer, peer.makefile("rb") as incoming:
            incoming.read(len(PREAMBLE))
            peer.sendall(self.answers.get("preamble", PREAMBLE))
            while size := incoming.read(4):
                packed = incoming.read(struct.unpack("<I", size)[0])
                self.requests.append(message_class("Request").FromString(packed))
                peer.sendall(self.respond(self.requests[-1]))


@contextmanager
def faking(*arguments, tcp=False, **answers):
    path = Path("fake.sock").absolute()
    with socket.socket(socket.AF_INET if tcp else socket.AF_UNIX) as listener:
        listener.bind(("127.0.0.1", 0) if tcp else str(path))
        listener.listen()
        address = f"tcp:127.0.0.1:{listener.getsockname()[1]}" if tcp else f"unix:{path}"
        daemon = FakeDaemon(address, *arguments, **answers)
        thread = threading.Thread(target=daemon.serve, args=[listener], daemon=True)
        thread.start()
        try:
            yield daemon
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join(TIMEOUT)
            path.unlink(missing_ok=True)
