"""The table of docs/limits.md, and caps under which passing a limit must still be refused."""
import re
from collections import namedtuple

from tests.harness import ROOT, SANITIZED

KIB, MIB = 1 << 10, 1 << 20
UNITS = {"": 1, "B": 1, "KiB": KIB, "MiB": MIB, "GiB": 1 << 30, "s": 1}

Limit = namedtuple("Limit", "what value place constant")


def read_table():
    table = (ROOT / "docs/limits.md").read_text().split("\n## ")[0]
    for line in re.findall(r"^\| (?!\*\*).*", table, re.M)[1:]:
        what, value, _, source = line.strip("| ").split(" | ")
        number, _, unit = value.partition(" ")
        yield Limit(what, int(number.replace(",", "")) * UNITS[unit],
                    *source.replace("`", "").split())


LIMITS = list(read_table())


def limit(constant, place=""):
    found, = (each for each in LIMITS if each.constant == constant and each.place.startswith(place))
    return found.value


def capped(mebibytes):
    """A prefix for a command. The sanitizers need terabytes of address space, and more time."""
    return ["prlimit", *(["--cpu=30"] if SANITIZED else ["--cpu=5", f"--data={mebibytes * MIB}"])]
