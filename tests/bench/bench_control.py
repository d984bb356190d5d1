"""How long a recording takes to start, to pause and to stop, once symbols are cached."""
import signal
import statistics
import time
from collections import namedtuple

from tests.bench.measure import median_of, print_table
from tests.harness import PERFC, PYTHON, WORKLOADS, perfc, started, workload

Delays = namedtuple("Delays", "start pause stop")


def milliseconds_of(action):
    began = time.monotonic()
    action()
    return 1000 * (time.monotonic() - began)


def measure(target, *options, prefix=()):
    with started(*prefix, PERFC, "record", "-f", 4000, "--stdio-controls-profiling", *options,
                 "-p", target.pid) as recorder:
        def tell(line):
            print(line, file=recorder.stdin, flush=True)
            assert recorder.stdout.readline() == "ok\n", recorder.stderr.read()

        def stop():
            recorder.send_signal(signal.SIGINT)
            assert recorder.wait() == 0, recorder.stderr.read()

        start = milliseconds_of(recorder.stdout.readline)
        time.sleep(0.5)
        pause = milliseconds_of(lambda: tell("pause"))
        tell("resume")
        time.sleep(0.5)
        return Delays(start, pause, milliseconds_of(stop))


def milliseconds_to_first_sample(*target):
    began = time.monotonic()
    perfc("record", "-e", "cpu-clock", "--clockid", "monotonic", "--duration", 0.2, *target)
    return 1000 * (float(perfc("script", "-F", "time").stdout.split()[0].rstrip(":")) - began)


def main(options, targets):
    results = {}
    interpreter = PYTHON, WORKLOADS / "interp.py", 10 * (options.runs + 1)
    with started(*interpreter) as target:
        measure(target)
        for name, flags in ("on the CPU", []), ("--trace-offcpu", ["--trace-offcpu"]):
            results[name] = median_of([measure(target, *flags) for _ in range(options.runs)])
        for how, words in ("attached", ["-p", target.pid]), ("launched", ["--", *interpreter]):
            first = statistics.median(milliseconds_to_first_sample(*words)
                                      for _ in range(options.runs))
            targets.at_most(f"ms from the command to the first sample, {how}", first, 50)
    print_table(["CPython, ms", *Delays._fields],
                [[name, *delays] for name, delays in results.items()])
    for name, delays in results.items():
        targets.at_most(f"ms from SIGINT to exit, {name}", delays.stop, 100)
    with started(workload("process/threads.c"), 2000, 1) as target:
        target.stdout.readline()
        delays = median_of([measure(target, prefix=["prlimit", "--nofile=1024"])
                            for _ in range(options.runs)])
    targets.at_most("ms to attach to 2,000 threads with 1,024 descriptors", delays.start, 1000)
