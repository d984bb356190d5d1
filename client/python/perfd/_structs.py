"""The structs of perfd_report.h, with the attribute names that simpleperf's scripts use."""
from __future__ import annotations

import ctypes as ct
from typing import List, Union

from ._native import decode

FieldValue = Union[int, str, bytes, List[int]]


class MappingStruct(ct.Structure):
    start: int
    end: int
    pgoff: int
    _fields_ = [("start", ct.c_uint64), ("end", ct.c_uint64), ("pgoff", ct.c_uint64)]


class SymbolStruct(ct.Structure):
    vaddr_in_file: int
    symbol_addr: int
    symbol_len: int
    mapping: ct._Pointer[MappingStruct]
    _fields_ = [("_dso_name", ct.c_char_p), ("vaddr_in_file", ct.c_uint64),
                ("_symbol_name", ct.c_char_p), ("symbol_addr", ct.c_uint64),
                ("symbol_len", ct.c_uint64), ("mapping", ct.POINTER(MappingStruct))]

    @property
    def dso_name(self) -> str:
        return decode(self._dso_name)

    @property
    def symbol_name(self) -> str:
        return decode(self._symbol_name)


class CallChainEntryStructure(ct.Structure):
    ip: int
    symbol: SymbolStruct
    _fields_ = [("ip", ct.c_uint64), ("symbol", SymbolStruct)]


class CallChainStructure(ct.Structure):
    nr: int
    entries: ct._Pointer[CallChainEntryStructure]
    _fields_ = [("nr", ct.c_uint32), ("entries", ct.POINTER(CallChainEntryStructure))]


class StackStruct(ct.Structure):
    depth: int
    entries: ct._Pointer[CallChainEntryStructure]
    keys: ct._Pointer[ct.c_uint64]
    _fields_ = [("depth", ct.c_uint32), ("entries", ct.POINTER(CallChainEntryStructure)),
                ("keys", ct.POINTER(ct.c_uint64))]


class WakerStruct(ct.Structure):
    pid: int
    tid: int
    time: int
    in_interrupt: int
    stack: StackStruct
    _fields_ = [("pid", ct.c_uint32), ("tid", ct.c_uint32), ("_thread_comm", ct.c_char_p),
                ("time", ct.c_uint64), ("in_interrupt", ct.c_uint32), ("stack", StackStruct)]

    @property
    def thread_comm(self) -> str:
        return decode(self._thread_comm)


class SampleStruct(ct.Structure):
    ip: int
    pid: int
    tid: int
    time: int
    cpu: int
    period: int
    wall_time: int
    nanoseconds: int
    state: int
    stack: StackStruct
    waker: ct._Pointer[WakerStruct]
    _fields_ = [("ip", ct.c_uint64), ("pid", ct.c_uint32), ("tid", ct.c_uint32),
                ("_thread_comm", ct.c_char_p), ("time", ct.c_uint64), ("_in_kernel", ct.c_uint32),
                ("cpu", ct.c_uint32), ("period", ct.c_uint64), ("_process_comm", ct.c_char_p),
                ("_stack_end", ct.c_char_p), ("wall_time", ct.c_uint64),
                ("nanoseconds", ct.c_uint64), ("state", ct.c_uint32), ("stack", StackStruct),
                ("waker", ct.POINTER(WakerStruct))]

    @property
    def thread_comm(self) -> str:
        return decode(self._thread_comm)

    @property
    def process_comm(self) -> str:
        return decode(self._process_comm)

    @property
    def stack_end(self) -> str:
        return decode(self._stack_end)

    @property
    def in_kernel(self) -> bool:
        return bool(self._in_kernel)


class TracingFieldFormatStruct(ct.Structure):
    offset: int
    elem_size: int
    elem_count: int
    is_signed: int
    is_dynamic: int
    _fields_ = [("_name", ct.c_char_p), ("offset", ct.c_uint32), ("elem_size", ct.c_uint32),
                ("elem_count", ct.c_uint32), ("is_signed", ct.c_uint32),
                ("is_dynamic", ct.c_uint32)]

    @property
    def name(self) -> str:
        return decode(self._name)

    def read(self, address: int) -> FieldValue:
        """The field's value in the tracing data at `address`."""
        size = self.elem_size
        raw = ct.string_at(address + self.offset, size * self.elem_count)
        if self.is_dynamic:
            place = int.from_bytes(raw[:4], "little")
            raw = ct.string_at(address + (place & 0xFFFF), place >> 16)
        if self.is_dynamic or (size == 1 and self.elem_count > 1):
            return decode(raw.partition(b"\0")[0])
        if size not in (1, 2, 4, 8):
            return raw
        numbers = [int.from_bytes(raw[at:at + size], "little", signed=bool(self.is_signed))
                   for at in range(0, len(raw), size)]
        return numbers[0] if len(numbers) == 1 else numbers


class TracingDataFormatStruct(ct.Structure):
    size: int
    field_count: int
    fields: ct._Pointer[TracingFieldFormatStruct]
    _fields_ = [("size", ct.c_uint32), ("field_count", ct.c_uint32),
                ("fields", ct.POINTER(TracingFieldFormatStruct))]


class EventStruct(ct.Structure):
    tracing_data_format: TracingDataFormatStruct
    _fields_ = [("_name", ct.c_char_p), ("tracing_data_format", TracingDataFormatStruct)]

    @property
    def name(self) -> str:
        return decode(self._name)


class FeatureSectionStructure(ct.Structure):
    data: int
    data_size: int
    _fields_ = [("data", ct.c_void_p), ("data_size", ct.c_uint32)]
