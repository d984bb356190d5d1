"""Fixtures that keep each test's profile as a file named after the test."""
from __future__ import annotations

import hashlib
import os
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Callable, Iterator, List

import pytest

from .capture import Capture

_NAME_LENGTH_MAX = 160
_PROPERTY = "perfd_profile"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("perfd", "profiling with perfd")
    group.addoption("--perfd-dir", metavar="DIR", default="perfd-profiles",
                    help="where profiles are kept (default: %(default)s)")
    group.addoption("--perfd-device", metavar="ADDR",
                    help="the device for perfd_record (default: $PERFD_DEVICE, else this machine)")


def _file_stem(test: str) -> str:
    """Distinct tests get distinct names, whatever their parameters hold."""
    plain = re.sub(r"[^A-Za-z0-9_.=-]+", "-", test).strip("-.")[-_NAME_LENGTH_MAX:]
    return f"{plain}-{hashlib.sha256(os.fsencode(test)).hexdigest()[:8]}"


@pytest.fixture
def perfd_record(request: pytest.FixtureRequest) -> Iterator[Callable[..., Capture]]:
    """perfd.record(), with the profile kept under --perfd-dir whether or not the test passes."""
    directory = Path(request.config.invocation_params.dir, request.config.getoption("perfd_dir"))
    captures: List[Capture] = []

    def record(**options: Any) -> Capture:
        if "output" not in options:
            number = f"-{len(captures) + 1}" if captures else ""
            directory.mkdir(parents=True, exist_ok=True)
            options["output"] = directory / f"{_file_stem(request.node.nodeid)}{number}.perf.data"
        options.setdefault("device", request.config.getoption("perfd_device"))
        capture = Capture(**options)
        captures.append(capture)
        stops.callback(capture.stop)
        request.node.user_properties.append((_PROPERTY, capture.path))
        return capture

    with ExitStack() as stops:
        yield record


@pytest.fixture
def perfd_capture(perfd_record: Callable[..., Capture]) -> Capture:
    """A capture of the test's own process, live from before the test until it ends."""
    capture = perfd_record(pid=os.getpid(), device="")
    capture.start()
    return capture


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """Points from each failed test to its profiles."""
    for report in terminalreporter.stats.get("failed", []):
        for name, path in getattr(report, "user_properties", []):
            if name == _PROPERTY and os.path.exists(path):
                terminalreporter.write_line(f"profile of {report.nodeid}: {path}")
