"""Finds perfd's shared libraries, and holds the package's error and warning."""
import ctypes
import os
import sys
from pathlib import Path
from typing import List, Optional, Union

StrPath = Union[str, "os.PathLike[str]"]


class Error(RuntimeError):
    """A failure, with its cause in the words that perfc would use."""


class ProfileWarning(UserWarning):
    """Something to know about a profile that could still be read, such as that it is cut short."""


def _directories(in_build: str) -> List[Path]:
    chosen = os.environ.get("PERFD_LIBRARY_PATH", "").split(os.pathsep)
    directories = [Path(directory) for directory in chosen if directory]
    if os.environ.get("PERFD_BUILD"):
        directories.append(Path(os.environ["PERFD_BUILD"], in_build))
    parents = Path(__file__).resolve().parents
    if len(parents) > 3 and (parents[3] / "meson.build").exists():
        directories.append(parents[3] / "build" / in_build)
    # An installation under some prefix that the system's loader does not search.
    for lib in (parent for parent in parents if parent.name in ("lib", "lib64")):
        directories += [lib, *sorted(lib.glob("*-linux-*")), lib.with_name("lib64")]
    return directories


def load_library(name: str, version: Optional[int] = None, in_build: str = "") -> ctypes.CDLL:
    """Loads libNAME from $PERFD_LIBRARY_PATH, a build tree, the package's prefix or the system.

    `in_build` is the library's directory within a build tree.
    """
    number = "" if version is None else f".{version}"
    file = f"lib{name}{number}.dylib" if sys.platform == "darwin" else f"lib{name}.so{number}"
    paths = [directory / file for directory in _directories(in_build)]
    try:
        return ctypes.CDLL(next((str(path) for path in paths if path.exists()), file))
    except OSError as error:
        raise Error(f"cannot load {file}: {error}; build perfd with make, or name the library's "
                    "directory in PERFD_LIBRARY_PATH") from error


def decode(text: Optional[bytes]) -> str:
    """Names come from any program, in any encoding."""
    return (text or b"").decode("utf-8", "backslashreplace")
