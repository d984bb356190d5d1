"""Makes perf.data files byte by byte, and takes them apart, without the code under test."""
import json
import struct
from pathlib import Path

from tests.harness import perfc

IP, TID, TIME, READ, CALLCHAIN, ID, CPU, PERIOD, RAW, BRANCHES = (
    1 << bit for bit in (0, 1, 2, 4, 5, 6, 7, 8, 10, 11))
USUAL = IP | TID | TIME | CALLCHAIN | ID | CPU | PERIOD
KERNEL, USER = 2**64 - 128, 2**64 - 512
BASE, KERNEL_BASE, STRIDE = 0x400000, 0xffffffff81000000, 0x100
MILLISECOND = 10**6


def padded(text, unit=8):
    raw = (text if isinstance(text, bytes) else text.encode()) + b"\0"
    return raw + bytes(-len(raw) % unit)


class Profile:
    """A file in the making. Samples name their frames, and the names are embedded."""

    def __init__(self, events=("cpu-clock",), order="<", fields=USUAL, attr_size=128, pid=100,
                 program="/bin/app", meta=None):
        self.events, self.order, self.fields, self.attr_size = events, order, fields, attr_size
        self.pid, self.program, self.time = pid, program, 10**9
        self.meta = {"clockid": "monotonic"} if meta is None else meta
        self.records, self.names = [], {}
        self.features = {3: self.string("host"), 6: self.string("x86_64")}
        self.comm(pid, "app", time=0)
        self.mmap(program, time=0)

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def string(self, text):
        return self.pack("I", len(padded(text, 64))) + padded(text, 64)

    def add(self, kind, body, misc=0):
        self.records.append(self.pack("IHH", kind, misc, 8 + len(body)) + body)
        return self.records[-1]

    def side(self, kind, body, misc=2, time=None, tid=None):
        time = self.time if time is None else time
        return self.add(kind, body + self.pack("IIQQII", self.pid, tid or self.pid, time, 1, 0, 0),
                        misc)

    def comm(self, tid, name, **when):
        self.side(3, self.pack("II", self.pid, tid) + padded(name), tid=tid, **when)

    def mmap(self, path, start=BASE, misc=2, **when):
        place = self.pack("IIQQQ", self.pid, self.pid, start, 1 << 24, 0)
        self.side(1, place + padded(path), misc, **when)

    def kernel(self):
        self.mmap("[kernel.kallsyms]_text", KERNEL_BASE, misc=1, time=0)

    def address(self, name):
        """A name that starts with k_ is the kernel's."""
        in_kernel = name[:2] == "k_"
        names = self.names.setdefault("[kernel.kallsyms]" if in_kernel else self.program, {})
        return (KERNEL_BASE if in_kernel else BASE) + STRIDE * names.setdefault(name, len(names))

    def sample(self, stack, count=1, period=MILLISECOND, event=0, tid=None, cpu=0, end=None,
               extra=b""):
        """`stack` is "root;...;leaf", or a list in that order. `extra` follows the chain."""
        names = stack.split(";") if isinstance(stack, str) else stack
        chain = [self.address(name) + 8 for name in reversed(names)]
        kernel = [address for address in chain if address >= KERNEL_BASE]
        words = ([KERNEL] if kernel else []) + kernel + [USER] + chain[len(kernel):]
        for _ in range(count):
            self.time += MILLISECOND
            self.add(9, self.pack(f"QIIQQIIQQ{len(words)}Q", chain[0], self.pid, tid or self.pid,
                                  self.time, event + 1, cpu, 0 if end is None else 0x50440000 | end,
                                  period, len(words), *words) + extra, 1 if kernel else 2)
        return self

    def wall_clock(self, wall_ns, clock_ns=10**9):
        self.features[29] = self.pack("IIQQ", 1, 1, wall_ns, clock_ns)
        return self

    def build_id(self, digits):
        body = self.pack("i24s", -1, bytes.fromhex(digits)) + padded(self.program, 64)
        self.features[2] = self.pack("IHH", 67, 2, 8 + len(body)) + body
        return self

    def attr(self, name):
        flags = 1 << 18 if self.order == "<" else 1 << 21  # sample_id_all
        kind, config = (2, 7 + self.events.index(name)) if ":" in name else (1, 0)
        fields = self.fields | (RAW if ":" in name else 0)
        head = self.pack("IIQQQQ", kind, self.attr_size, config, MILLISECOND, fields, 0)
        return (head + struct.pack("<Q", flags)).ljust(self.attr_size, b"\0")

    def symbols(self):
        out = b""
        for path, names in self.names.items():
            start = KERNEL_BASE if path[0] == "[" else 0
            entry = padded(path, 1) + self.pack("IQI", 0 if start else 2, 0, len(names))
            entry += b"".join(self.pack("QI", start + STRIDE * number, STRIDE) + padded(name, 1)
                              for name, number in names.items())
            entry += b"" if start else self.pack("Q", 0)
            out += self.pack("I", len(entry)) + entry
        return out

    def tracepoints(self, *fields):
        """Gives each tracepoint these lines of its format."""
        def sized(text):
            return self.pack("Q", len(text)) + text.encode()

        named = [(n, name.split(":")) for n, name in enumerate(self.events) if ":" in name]
        out = b"\x17\x08\x44tracing0.5\0" + self.pack("BBI", self.order == ">", 8, 4096)
        out += b"header_page\0" + sized("") + b"header_event\0" + sized("")
        out += self.pack("II", 0, len(named))
        for number, (system, name) in named:
            out += padded(system, 1) + self.pack("I", 1) + sized(
                f"name: {name}\nID: {7 + number}\nformat:\n" + "\n".join(fields) + "\n")
        self.features[1] = out + self.pack("II", 0, 0)

    def all_features(self):
        described = b"".join(self.attr(name) + self.pack("I", 1) + self.string(name)
                             + self.pack("Q", n + 1) for n, name in enumerate(self.events))
        meta = b"".join(padded(text, 1) for pair in self.meta.items() for text in pair)
        return dict(sorted({12: self.pack("II", len(self.events), self.attr_size) + described,
                            128: self.symbols(), **({129: meta} if meta else {}),
                            **self.features}.items()))

    def write(self, path="perf.data"):
        ids = b"".join(self.pack("Q", n + 1) for n in range(len(self.events)))
        attrs = b"".join(self.attr(name) + self.pack("QQ", 104 + 8 * n, 8)
                         for n, name in enumerate(self.events))
        data, features = b"".join(self.records), self.all_features()
        start = 104 + len(ids) + len(attrs)
        bitmap, table = sum(1 << number for number in features), b""
        offset = start + len(data) + 16 * len(features)
        for content in features.values():
            table += self.pack("QQ", offset, len(content))
            offset += len(content)
        header = self.pack("13Q", struct.unpack("<Q", b"PERFILE2")[0], 104, self.attr_size + 16,
                           104 + len(ids), len(attrs), start, len(data), 0, 0,
                           *(bitmap >> shift & 2**64 - 1 for shift in range(0, 256, 64)))
        Path(path).write_bytes(header + ids + attrs + data + table + b"".join(features.values()))
        return path


def take_apart(path):
    """The records and the features of a little-endian file."""
    raw = Path(path).read_bytes()
    at, size = struct.unpack_from("<QQ", raw, 40)
    end, bitmap = at + size, int.from_bytes(raw[72:104], "little")
    records, features = [], {}
    while at < end:
        records.append(raw[at:at + struct.unpack_from("<H", raw, at + 6)[0]])
        at += len(records[-1])
    for slot, number in enumerate(n for n in range(256) if bitmap >> n & 1):
        offset, size = struct.unpack_from("<QQ", raw, end + 16 * slot)
        features[number] = raw[offset:offset + size]
    return records, features


def report(*options, **how):
    return json.loads(perfc("report", "--json", *options, **how).stdout)


def counts(keys, *options, value="samples", **how):
    """The first event's rows, as {value or tuple of values: number}."""
    names = keys.split(",")
    rows = report("--sort", keys, *options, **how)["events"][0]["rows"]
    return {tuple(row[name] for name in names) if len(names) > 1 else row[keys]: row[value]
            for row in rows}
