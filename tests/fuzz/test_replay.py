"""Each fuzz target on its seeds, and on the inputs with which it once found a fault."""
import os

import pytest

from tests.fuzz.inputs import TARGETS, known_inputs, write_all
from tests.harness import BUILD, run

REPLAY = BUILD / "tests/fuzz/replay"


def test_every_target_has_seeds():
    assert run(REPLAY, code=2).stderr.partition(":")[2].split() == list(TARGETS)


@pytest.mark.parametrize("target", TARGETS)
def test_replay(target, work):
    files = write_all(known_inputs(target), work / "inputs")
    done = run(REPLAY, target, *files, code=None, env={**os.environ, "TMPDIR": str(work)})
    if done.returncode:
        pytest.fail("replay: " + done.stderr.rpartition("replay: ")[2], pytrace=False)
    assert f"replay: {files[-1]}, way 0" in done.stderr
