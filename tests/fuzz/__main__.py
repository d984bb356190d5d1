"""Runs the fuzz targets, one at a time. Without --seconds, on a fixed set of damaged inputs."""
import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.fuzz.inputs import TARGETS, known_inputs, mutated, write_all
from tests.harness import BUILD, TEXT

FIXED_INPUTS = 1000
# An allocation or a wait that a small input makes this large is a fault.
LIMITS = "-malloc_limit_mb=512", "-rss_limit_mb=2048", "-timeout=60"
SANITIZERS = {"ASAN_OPTIONS": "quarantine_size_mb=32", "UBSAN_OPTIONS": "print_stacktrace=1"}


def fuzz(target, seconds, scratch):
    """Prints a line of figures, or libFuzzer's report. Returns whether all was well."""
    inputs = known_inputs(target)
    if seconds:
        corpus, effort = BUILD / "corpus" / target, f"-max_total_time={seconds}"
    else:
        corpus, effort = scratch / "corpus", "-runs=0"
        inputs |= {str(number): content for number, content in
                   enumerate(mutated(list(inputs.values()), FIXED_INPUTS))}
    write_all(inputs, corpus)
    done = subprocess.run(
        [BUILD / "tests/fuzz/fuzzer", f"--target={target}", effort, *LIMITS, "-max_len=16384",
         "-close_fd_mask=3", f"-artifact_prefix={BUILD}/{target}-", corpus],
        env={**SANITIZERS, **os.environ, "TMPDIR": str(scratch)}, stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE, **TEXT)
    figures = re.search(r"^#(\d+)\s+DONE\s+cov: (\d+)", done.stderr, re.M)
    if done.returncode or not figures:
        print(re.sub(r"^#\d+\t.*\n", "", done.stderr, flags=re.M), f"{target}: FAILED", sep="")
        return False
    runs, edges, least = int(figures[1]), int(figures[2]), TARGETS[target][1]
    print(f"{target}: {runs} runs, {edges} edges"
          + (f"; FAILED: its seeds should reach {least}" if edges < least else ""), flush=True)
    return edges >= least


def main():
    parser = argparse.ArgumentParser(prog="tests.fuzz", description=__doc__)
    parser.add_argument("--seconds", type=int, help="fuzz each target for this long")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=" ".join(TARGETS))
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"no such target: {' '.join(unknown)}; there are {' '.join(TARGETS)}")
    passed = True
    for target in options.targets or TARGETS:
        # The targets write many small files, and some wait for the disk.
        memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        with tempfile.TemporaryDirectory(prefix="perfd-", dir=memory) as scratch:
            os.chdir(scratch)
            passed &= fuzz(target, options.seconds, Path(scratch))
    return not passed


sys.exit(main())
