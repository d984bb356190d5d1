"""Random profiles say the same after each conversion that perfc can also read."""
import random

import pytest

from tests.harness import perfc
from tests.system.perfdata import Profile
from tests.system.profiles import trace_lines

FIELDS = "--ns", "-F", "comm,pid,tid,time,period,event,ip,sym,dso"
TO_TRACE = "report-sample", "--protobuf", "--show-callchain", "--remove-gaps", 0


def random_profile(seed):
    dice = random.Random(seed)

    def text():
        return "".join(dice.choices("ab <>:,()'\"\\é語", k=dice.randint(0, 12))) + "x"

    profile = Profile(events=("cpu-clock", "other"))
    profile.kernel()
    names = [f"f{number}{text()}" for number in range(40)]
    threads = dice.sample(range(101, 2**22), 5)
    for tid in threads:
        profile.comm(tid, text(), time=0)
    for _ in range(300):
        stack = dice.choices(names, k=dice.choice([1, 2, 9, 200])) + ["k_read"] * dice.randint(0, 2)
        profile.time += dice.getrandbits(dice.randint(1, 50))
        profile.sample(stack, period=1 + dice.getrandbits(dice.randint(1, 50)),
                       event=dice.randint(0, 1), tid=dice.choice(threads))
    return profile


@pytest.mark.parametrize("seed", range(4))
def test_a_profile_is_read_back_equal(seed):
    random_profile(seed).write()
    original = perfc("script", *FIELDS).stdout
    assert original.count("\n\n") == 300
    perfc("merge", "-o", "copy.data")
    assert perfc("script", *FIELDS, "-i", "copy.data").stdout == original
    perfc(*TO_TRACE, "-o", "first.trace")
    assert perfc("script", *FIELDS, "-i", "first.trace").stdout == original
    perfc(*TO_TRACE, "-i", "first.trace", "-o", "second.trace")
    assert trace_lines("second.trace") == trace_lines("first.trace")
