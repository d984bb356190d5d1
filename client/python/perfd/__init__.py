"""Reads profiles of perfd, simpleperf and Linux perf.

    for sample in perfd.open("perf.data"):
        print(sample.thread, sample.stack[0].function)
"""
from ._native import Error, ProfileWarning
from .profile import Frame, Profile, Sample, Waker
from .report_lib import GetReportLib, ReportLib

open = Profile

__all__ = ["Error", "Frame", "GetReportLib", "Profile", "ProfileWarning", "ReportLib", "Sample",
           "Waker", "open"]
