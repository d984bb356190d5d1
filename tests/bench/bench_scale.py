"""Whether perfd keeps up at a high rate, and whether a sample's cost grows with anything."""
import json
import os
import shutil
import statistics
import time
from collections import namedtuple
from pathlib import Path

from tests.bench.measure import (cpu_seconds_of, daemon_processes, median_of, memory_mb, pinned,
                                 print_table)
from tests.harness import (BUILD, PERFC, PYTHON, WORKLOADS, listening, record, run, started,
                           workload)

HIGH_RATE, HIGH_RATE_SECONDS = 20000, 10
RATE, WARM_UP_SECONDS = 4000, 2
THREADS, LIBRARIES, SECONDS = 40, 40, 4
# Room for the noise between two runs of a few seconds. Growth in step with the size would be 10.
FLAT = 1.5
REPLAYED_SAMPLES = 1_000_000

Steady = namedtuple("Steady", "us_per_sample memory_mb")


def high_rate(options, targets):
    cores = len(os.sched_getaffinity(0))
    interpreter = f"{PYTHON} {WORKLOADS}/interp.py {HIGH_RATE_SECONDS} & "
    commands = {"ladder": [workload("ladder.c"), HIGH_RATE_SECONDS, 32, 0, cores],
                "CPython": ["sh", "-c", cores * interpreter + "wait"]}
    for name, command in commands.items():
        runs = [record("-f", HIGH_RATE, "--", *command) for _ in range(options.runs)]
        samples, lost = (sum(each[key] for each in runs) for key in ("samples", "lost"))
        rate = samples / options.runs / HIGH_RATE_SECONDS / cores
        print(f"{name} on each of {cores} cores: {samples:,} samples in {options.runs} runs "
              f"({rate:,.0f} a second and core), {lost:,} lost")
        # A kernel that lowers the rate or throttles reports no loss.
        targets.at_least(f"{name}: share of the rate that was reached", rate / HIGH_RATE, 0.75)
        targets.at_most(f"{name}: lost at {HIGH_RATE} Hz, %", 100 * lost / (samples + lost), 0.1)


def libraries(count):
    library = workload("crowd.c", "-DLIBRARY", "-shared", "-fPIC", name="library.so")
    return [shutil.copy(library, Path(f"library{number}.so").resolve()) for number in range(count)]


def steady_cost(threads=THREADS, mappings=LIBRARIES, seconds=SECONDS):
    """Leaves the start out: attaching to a thread and loading a file are paid for once."""
    with (started(*pinned(-1), workload("crowd.c"), threads, *libraries(mappings)) as target,
          listening(prefix=pinned(0)) as daemon):
        target.stdout.readline()
        with started(*pinned(0), PERFC, "--device", daemon.address, "record", "-e", "cpu-clock",
                     "-f", RATE, "-p", target.pid, "--stdio-controls-profiling",
                     "--summary", "summary.json") as client:
            client.stdout.readline()
            began = time.monotonic()
            time.sleep(WARM_UP_SECONDS)
            pids = daemon_processes(daemon.process.pid)
            before = cpu_seconds_of(pids)
            time.sleep(seconds)
            cpu, memory = cpu_seconds_of(pids) - before, memory_mb(pids)
            client.terminate()
            share = seconds / (time.monotonic() - began)
            assert client.wait() == 0, client.stderr.read()
    samples = json.loads(Path("summary.json").read_text())["samples"] * share
    return Steady(cpu * 1e6 / samples, memory)


def flatness(options, targets):
    sizes = {f"{THREADS} threads, {LIBRARIES} libraries, {SECONDS} s": {},
             "ten times the threads": {"threads": 10 * THREADS},
             "ten times the mappings": {"mappings": 10 * LIBRARIES},
             "ten times the duration": {"seconds": 10 * SECONDS}}
    runs = [[steady_cost(**size) for size in sizes.values()] for _ in range(options.runs)]
    costs = list(zip(sizes, map(median_of, zip(*runs))))
    print_table(["", "CPU µs/sample", "MB"], [[name, *cost] for name, cost in costs])
    for name, cost in costs[1:]:
        targets.at_most(f"cost at {name}, over the first",
                        cost.us_per_sample / costs[0][1].us_per_sample, FLAT)


def replay(options):
    def cost(pid, cpus):
        done = json.loads(run(*pinned(0), BUILD / "tests" / "replay_rings", pid, cpus,
                              REPLAYED_SAMPLES).stdout)
        assert done["delivered"] == done["dealt"], done
        assert done["complete"] > 0.99 * done["dealt"], done
        return done["cpu_ns"] / done["dealt"] / 1000

    rows = []
    for name, command in (("ladder", [workload("ladder.c"), 120]),
                          ("CPython", [PYTHON, WORKLOADS / "interp.py", 120])):
        with started(*pinned(-1), *command) as target:
            time.sleep(0.5)
            for cpus in 2, 16, 128:
                us = statistics.median(cost(target.pid, cpus) for _ in range(options.runs))
                rows.append([f"{name} on {cpus} CPUs", us, round(1e6 / us), round(1e6 / us / cpus)])
    print_table(["replayed", "CPU µs/sample", "saturates at, samples/s", "Hz on each"], rows)


def main(options, targets):
    high_rate(options, targets)
    flatness(options, targets)
    replay(options)
