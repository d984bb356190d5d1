"""ReportLib, with the method names of simpleperf's, for perf.data and report_sample.proto files."""
from __future__ import annotations

import ctypes as ct
import functools
import os
import struct
import warnings
from typing import Any, Dict, List, Optional, Protocol, Sequence, cast

from ._native import Error, ProfileWarning, StrPath, decode, load_library
from ._structs import (CallChainStructure, EventStruct, FeatureSectionStructure, FieldValue,
                       SampleStruct, SymbolStruct)

_TEXT, _TEXTS = [ct.c_char_p], [ct.POINTER(ct.c_char_p), ct.c_int]

# The result, and the arguments that follow the handle.
_FUNCTIONS: Dict[str, Any] = {
    "DestroyReportLib": (None, []),
    "SetLogSeverity": (ct.c_int, _TEXT),
    "SetRecordFile": (ct.c_int, _TEXT),
    "SetSymfs": (ct.c_int, _TEXT),
    "SetKallsymsFile": (ct.c_int, _TEXT),
    "ShowIpForUnknownSymbol": (None, []),
    "ShowArtFrames": (None, [ct.c_bool]),
    "MergeJavaMethods": (None, [ct.c_bool]),
    "AddProguardMappingFile": (ct.c_bool, _TEXT),
    "RemoveMethod": (ct.c_bool, _TEXT),
    "GetSupportedTraceOffCpuModes": (ct.c_char_p, []),
    "SetTraceOffCpuMode": (ct.c_bool, _TEXT),
    "SetSampleFilter": (ct.c_bool, _TEXTS),
    "AggregateThreads": (ct.c_bool, _TEXTS),
    "GetNextSample": (ct.POINTER(SampleStruct), []),
    "GetEventOfCurrentSample": (ct.POINTER(EventStruct), []),
    "GetSymbolOfCurrentSample": (ct.POINTER(SymbolStruct), []),
    "GetCallChainOfCurrentSample": (ct.POINTER(CallChainStructure), []),
    "GetTracingDataOfCurrentSample": (ct.c_void_p, []),
    "GetBuildIdForPath": (ct.c_char_p, _TEXT),
    "GetFeatureSection": (ct.POINTER(FeatureSectionStructure), _TEXT),
}


class ReportLibOptions(Protocol):
    """What simpleperf's argument parser gives a script."""

    show_art_frames: bool
    trace_offcpu: Optional[str]
    proguard_mapping_files: Optional[List[str]]
    sample_filters: Optional[List[str]]
    aggregate_threads: Optional[List[str]]


@functools.lru_cache(maxsize=None)
def _library(path: Optional[str]) -> ct.CDLL:
    library = ct.CDLL(path) if path else load_library("perfd_report")
    library.CreateReportLib.restype = ct.c_void_p
    for name, (result, arguments) in _FUNCTIONS.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, [ct.c_void_p, *arguments]
    return library


def _strings(data: bytes) -> List[str]:
    """Splits texts that each follow their padded size."""
    texts = []
    while data:
        (size,) = struct.unpack_from("<I", data)
        texts.append(decode(data[4:4 + size].partition(b"\0")[0]))
        data = data[4 + size:]
    return texts


class ReportLib:
    """Reads one profile. What it returns of a sample is valid until the next GetNextSample().

    A failure raises perfd.Error, and damage that spares the rest of a file is a ProfileWarning.
    """

    def __init__(self, native_lib_path: Optional[StrPath] = None) -> None:
        self._handle: Optional[int] = None
        self._sample: Optional[SampleStruct] = None
        self._lib = _library(os.fspath(native_lib_path) if native_lib_path else None)
        self._handle = self._lib.CreateReportLib()
        self.SetLogSeverity("fatal")

    def Close(self) -> None:
        handle, self._handle, self._sample = self._handle, None, None
        if handle:
            self._lib.DestroyReportLib(handle)

    __del__ = Close

    def __enter__(self) -> ReportLib:
        return self

    def __exit__(self, *exception: object) -> None:
        self.Close()

    def getInstance(self) -> int:
        if not self._handle:
            raise Error("this ReportLib has been closed")
        return self._handle

    def _section(self, name: str) -> bytes:
        section = self._lib.GetFeatureSection(self.getInstance(), name.encode())
        return ct.string_at(section[0].data, section[0].data_size) if section else b""

    def _check(self) -> None:
        notices, error = self._section("perfd_notices"), self._section("perfd_error")
        for notice in decode(notices).splitlines():
            warnings.warn(notice, ProfileWarning, stacklevel=4)
        if error:
            raise Error(decode(error))

    def _call(self, function: str, *arguments: Any) -> Any:
        result = getattr(self._lib, function)(self.getInstance(), *arguments)
        self._check()
        return result

    def _call_with_list(self, function: str, texts: Sequence[StrPath]) -> None:
        if isinstance(texts, str):
            raise TypeError(f"{function} takes a list of strings, not one string")
        self._call(function, (ct.c_char_p * len(texts))(*map(os.fsencode, texts)), len(texts))

    def _feature(self, name: str) -> bytes:
        data = self._section(name)
        self._check()
        return data

    def SetReportOptions(self, options: ReportLibOptions) -> None:
        for path in options.proguard_mapping_files or []:
            self.AddProguardMappingFile(path)
        for regex in getattr(options, "remove_method", None) or []:
            self.RemoveMethod(regex)
        if options.show_art_frames:
            self.ShowArtFrames()
        if options.trace_offcpu:
            self.SetTraceOffCpuMode(options.trace_offcpu)
        self.SetSampleFilter(options.sample_filters or [])
        self.AggregateThreads(options.aggregate_threads or [])

    def SetLogSeverity(self, log_level: str = "info") -> None:
        """Also prints failures and warnings from this level up on stderr."""
        self._call("SetLogSeverity", log_level.encode())

    def SetRecordFile(self, record_file: StrPath) -> None:
        self._call("SetRecordFile", os.fsencode(record_file))

    def SetSymfs(self, symfs_dir: StrPath) -> None:
        self._call("SetSymfs", os.fsencode(symfs_dir))

    def SetKallsymsFile(self, kallsym_file: StrPath) -> None:
        self._call("SetKallsymsFile", os.fsencode(kallsym_file))

    def ShowIpForUnknownSymbol(self) -> None:
        self._call("ShowIpForUnknownSymbol")

    def ShowArtFrames(self, show: bool = True) -> None:
        self._call("ShowArtFrames", show)

    def MergeJavaMethods(self, merge: bool = True) -> None:
        self._call("MergeJavaMethods", merge)

    def AddProguardMappingFile(self, mapping_file: StrPath) -> None:
        self._call("AddProguardMappingFile", os.fsencode(mapping_file))

    def RemoveMethod(self, method_name_regex: str) -> None:
        self._call("RemoveMethod", method_name_regex.encode())

    def GetSupportedTraceOffCpuModes(self) -> List[str]:
        modes = decode(self._call("GetSupportedTraceOffCpuModes"))
        return modes.split(",") if modes else []

    def SetTraceOffCpuMode(self, mode: str) -> None:
        self._call("SetTraceOffCpuMode", mode.encode())

    def SetSampleFilter(self, filters: Sequence[StrPath]) -> None:
        """Takes the words of perfc's filter options, as in ["--include-pid", "12"]."""
        self._call_with_list("SetSampleFilter", filters)

    def AggregateThreads(self, thread_name_regex_list: Sequence[str]) -> None:
        self._call_with_list("AggregateThreads", thread_name_regex_list)

    def GetNextSample(self) -> Optional[SampleStruct]:
        """None at the end."""
        pointer = self._lib.GetNextSample(self.getInstance())
        self._sample = pointer[0] if pointer else None
        if not pointer:
            self._check()
        return self._sample

    def GetCurrentSample(self) -> Optional[SampleStruct]:
        return self._sample

    def GetEventOfCurrentSample(self) -> EventStruct:
        return cast(EventStruct, self._lib.GetEventOfCurrentSample(self.getInstance())[0])

    def GetSymbolOfCurrentSample(self) -> SymbolStruct:
        return cast(SymbolStruct, self._lib.GetSymbolOfCurrentSample(self.getInstance())[0])

    def GetCallChainOfCurrentSample(self) -> CallChainStructure:
        """The leaf's callers, from the nearest outward."""
        chain = self._lib.GetCallChainOfCurrentSample(self.getInstance())
        return cast(CallChainStructure, chain[0])

    def GetTracingDataOfCurrentSample(self) -> Optional[Dict[str, FieldValue]]:
        address = self._lib.GetTracingDataOfCurrentSample(self.getInstance())
        if not address:
            return None
        layout = self.GetEventOfCurrentSample().tracing_data_format
        return {field.name: field.read(address) for field in layout.fields[:layout.field_count]}

    def GetBuildIdForPath(self, path: StrPath) -> str:
        return decode(self._call("GetBuildIdForPath", os.fsencode(path)))

    def GetRecordCmd(self) -> str:
        words = _strings(self._feature("cmdline")[4:])
        return " ".join(f'"{word}"' if " " in word else word for word in words)

    def GetArch(self) -> str:
        return "".join(_strings(self._feature("arch")))

    def MetaInfo(self) -> Dict[str, str]:
        texts = [decode(text) for text in self._feature("meta_info").split(b"\0")]
        return dict(zip(texts[::2], texts[1::2]))

    def GetFunctionNames(self) -> List[str]:
        """After the last sample: those of the profile's files, whether or not they were sampled."""
        return decode(self._feature("perfd_functions")).split("\0")[:-1]


def GetReportLib(record_file: StrPath) -> ReportLib:
    """A ReportLib with the file open, whichever of the two formats it is in."""
    lib = ReportLib()
    lib.SetRecordFile(record_file)
    return lib
