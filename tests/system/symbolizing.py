"""Asks the symbolizer about files that need not run, and binutils for the right answers."""
import json
import re
import shutil
from collections import namedtuple
from pathlib import Path

from tests.harness import BUILD, WORKLOADS, run, workload

KERNEL, MODULE, ELF, SYMBOL_MAP = 0, 1, 2, 4
PREFIXES = {"x86-64": "", "x86": "", "arm64": "aarch64-linux-gnu-", "arm": "arm-linux-gnueabihf-",
            "thumb": "arm-linux-gnueabihf-"}
MACHINE_FLAGS = {"x86": ["-m32"], "arm": ["-marm"], "thumb": ["-mthumb"]}
BASE = 0x7F0000000000

Load = namedtuple("Load", "offset address size")


def ask(path, addresses, *options, prefix=()):
    done = run(*prefix, BUILD / "tests" / "symbolize", *options, path, *addresses)
    return {**json.loads(done.stdout), "stderr": done.stderr}


def names_in(answer):
    return [place["name"] for place in answer["places"]]


def build(*flags, machine="x86-64", source="symbols/names.c", to=None):
    """Compiles for a machine, and copies the result if it is to be changed."""
    if "-fuse-ld=lld" in flags and PREFIXES[machine]:
        # A cross compiler looks for the linker only under its own prefix.
        flags = (*flags, f"-B{Path(shutil.which('ld.lld')).resolve().parent}")
    built = workload(source, *MACHINE_FLAGS.get(machine, []), *flags,
                     compiler=PREFIXES[machine] + "gcc")
    if to is None:
        return built
    Path(to).parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(built, to)).absolute()


def functions(path, machine="x86-64"):
    """The address and size of each function that has both."""
    rows = (line.split() for line in run("readelf", "-Ws", path).stdout.splitlines())
    return {row[7]: (int(row[1], 16) & ~(machine in ("arm", "thumb")), int(row[2], 0))
            for row in rows if len(row) == 8 and row[3] == "FUNC" and row[2] != "0"}


def objdump(path, function, machine="x86-64"):
    address, size = functions(path, machine)[function]
    return run(PREFIXES[machine] + "objdump", "-dw", "--no-show-raw-insn", path,
               f"--start-address={address}", f"--stop-address={address + size}").stdout


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def loads(path):
    pattern = r"LOAD +(0x\w+) (0x\w+) \w+ \w+ (0x\w+) R.E"
    return [Load(*(int(number, 16) for number in found))
            for found in re.findall(pattern, run("readelf", "-Wl", path).stdout)]


def ask_mapped(path, addresses, *options, like=None, page=4096, **how):
    """Asks about link-time addresses of `like`, mapped at `path` as a loader would map it."""
    load = next(load for load in loads(like or path)
                if 0 <= addresses[0] - load.address < load.size)
    lead = load.address % page
    start = BASE + load.address - lead
    return ask(path, [BASE + address for address in addresses], "--start", start,
               "--end", start + -(-(lead + load.size) // page) * page,
               "--offset", load.offset - lead, *options, **how)


def line_of(source, marker):
    lines = (WORKLOADS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"/* {marker} */" in line)
