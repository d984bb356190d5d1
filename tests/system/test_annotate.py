"""Disassembly for each machine, and `perfc annotate` on a real recording."""
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.harness import ROOT, WORKLOADS, perfc, run, workload
from tests.system.symbolizing import ask_mapped, build, functions, line_of, objdump

SHARED = ("-shared", "-fPIC")
SOURCE = "symbols/lines.c"
HEAVY = line_of(SOURCE, "heavy")


def disassemble(path, function, machine="x86-64", like=None):
    address = functions(like or path, machine)[function][0]
    return ask_mapped(path, [address], "--disassemble")["places"][0]["instructions"]


def objdump_addresses(path, function, machine="x86-64"):
    return [int(found, 16) for found in re.findall(r"^ +(\w+):\t", objdump(path, function, machine),
                                                   re.M)]


@pytest.mark.parametrize("machine", ["x86-64", "x86", "arm64", "arm", "thumb"])
def test_instructions_lie_where_objdump_says_and_calls_are_named(machine):
    library = build(*SHARED, machine=machine)
    listing = disassemble(library, "exported_function", machine)
    assert [row[0] for row in listing] == objdump_addresses(library, "exported_function", machine)
    text = "\n".join(row[1] for row in listing)
    for target in "local_function", "puts@plt":
        assert re.search(rf"^(call[lq]?|blx?) #?0x\w+ <{target}>$", text, re.M), text
    assert ".byte" not in text
    assert (".word" in text) == (machine in ("arm", "thumb"))


def test_thumb_is_known_without_mapping_symbols():
    library = build(*SHARED, machine="thumb")
    run("arm-linux-gnueabihf-strip", "-o", "stripped", library)
    listing = disassemble(Path("stripped").absolute(), "exported_function", "thumb", like=library)
    assert listing[0] == disassemble(library, "exported_function", "thumb")[0]
    assert any(text.endswith("<puts@plt>") for _, text in listing)


def test_calls_through_the_global_offset_table_are_named():
    listing = disassemble(build(*SHARED, "-fno-plt"), "exported_function")
    assert any(re.fullmatch(r"callq \*0x\w+\(%rip\) <puts>", text) for _, text in listing)


def test_vector_instructions_keep_the_listing_in_step():
    library = build("-shared", source="symbols/assembly.S")
    listing = disassemble(library, "vectors")
    assert [row[0] for row in listing] == objdump_addresses(library, "vectors")


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    """Of a program that was compiled in /build/project."""
    directory = tmp_path_factory.mktemp("annotate")
    program = workload(SOURCE, f"-fdebug-prefix-map={ROOT}=/build/project")
    perfc("record", "-e", "cpu-clock:u", "-f", 4000, "-o", directory / "perf.data", "--", program,
          0.3, env={**os.environ, "XDG_CACHE_HOME": str(directory)})
    return directory / "perf.data"


def annotate(profile, *options, **how):
    return perfc("annotate", "-i", profile, *options, **how)


def rows(text):
    """Maps each line number or address to its self share, its total share and its text."""
    found = re.findall(r"^( {8}|[ \d.]{7}%)( {8}|[ \d.]{7}%) +([0-9a-f]+)(?:  (.*))?$", text, re.M)
    return {place: (float(own.strip(" %") or 0), float(total.strip(" %") or 0), rest)
            for own, total, place, rest in found}


def shares(text):
    return tuple(map(float, re.search(r"Self: (\S+)% .* Total: (\S+)%", text).groups()))


def test_lines_have_their_samples(profile):
    text = annotate(profile, "--add_source_code", "--source_dirs", ROOT / "tests", "--function",
                    "^leaf$").stdout
    by_number = rows(text)
    heavy, light, call = (by_number[str(line_of(SOURCE, marker))]
                          for marker in ("heavy", "light", "calls inlined"))
    assert "/* heavy */" in heavy[2] and "/* light */" in light[2]
    assert heavy[0] > 1.5 * light[0] > 5
    assert call[:2] == (0, light[0])
    assert sum(row[0] for row in by_number.values()) == pytest.approx(shares(text)[0], abs=0.05)
    assert "Instruction" not in text


def test_instructions_add_up_to_what_report_says(profile):
    text = annotate(profile, "--function", "^leaf$").stdout
    reported = re.search(r"([\d.]+)%.* leaf$", perfc("report", "-i", profile).stdout, re.M)[1]
    assert shares(text)[0] == pytest.approx(float(reported), abs=0.011)
    assert sum(row[0] for row in rows(text).values()) == pytest.approx(float(reported), abs=0.1)
    assert f"lines.c:{HEAVY}" in text


def test_callers_samples_lie_on_their_calls_and_recursion_counts_once(profile):
    text = annotate(profile, "--source-dirs", ROOT / "tests", "--function", "^recurse$").stdout
    busy = [row for row in rows(text).values() if row[1] > 90]
    assert all(row[0] < 2 and row[1] <= shares(text)[1] <= 100 for row in busy)
    assert sorted(re.search(r"calls \w+|(?<=<)\w+", row[2])[0] for row in busy) == [
        "calls itself", "calls leaf", "leaf", "recurse"]


def plant(path, mark):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes((WORKLOADS / SOURCE).read_bytes().replace(b"heavy", mark))


def heavy_line(profile, *directories):
    done = annotate(profile, "--add_source_code", "--function", "^leaf$", "--source_dirs",
                    *directories)
    return rows(done.stdout)[str(HEAVY)][2], done.stderr


def test_the_longest_suffix_wins(profile):
    plant("one/lines.c", b"bare")
    plant("one/other/symbols/lines.c", b"two parts")
    plant("two/deep/checkout/tests/workloads/symbols/lines.c", b"four parts")
    plant("two/mytests/workloads/symbols/lines.c", b"three parts")
    plant("two/xlines.c", b"no part")
    assert "two parts" in heavy_line(profile, "one")[0]
    assert "four parts" in heavy_line(profile, "one", "two")[0]


def test_nothing_outside_the_source_directories_is_read(profile):
    plant("sources-private/symbols/lines.c", b"secret")
    Path("sources/a").mkdir(parents=True)
    os.symlink("../sources-private/symbols", "sources/symbols")
    os.symlink("../sources-private/symbols/lines.c", "sources/lines.c")
    os.mkfifo("sources/a/lines.c")
    text, said = heavy_line(profile, "sources")
    assert text == "" and said.count("no source text for /build/project/") == 1

    plant("sources/b/renamed.c", b"linked within")
    os.symlink("renamed.c", "sources/b/lines.c")
    assert "linked within" in heavy_line(profile, "sources")[0]


def test_a_path_that_exists_is_not_read_from_outside():
    perfc("record", "-e", "cpu-clock:u", "-f", 4000, "--", workload(SOURCE), 0.05)
    Path("empty").mkdir()
    assert heavy_line("perf.data", "empty")[0] == ""
    assert "/* heavy */" in heavy_line("perf.data", WORKLOADS)[0]


def test_source_text_stays_text_whatever_its_line_endings(profile):
    plant("src/lines.c", b"\x1b[2J\xff\tend")
    content = Path("src/lines.c").read_bytes()
    Path("src/lines.c").write_bytes(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"))
    assert re.fullmatch(r" {8}COUNT\(600000\); /\* \\x1b\[2J\\xff +end \*/",
                        heavy_line(profile, "src")[0])
    Path("src/lines.c").write_text("too short")
    assert heavy_line(profile, "src")[0] == ""


def test_choosing_functions(profile):
    def chosen(*options):
        return re.findall(r"^Function: (.*)", annotate(profile, *options).stdout, re.M)

    assert chosen()[0] == "leaf" and "__libc_start_main" in chosen()
    own = chosen("--binary-filter", "absent", "/lines", "--min_func_percent", 50)
    assert sorted(own) == ["_start", "leaf", "main", "recurse"]
    for options, cause in ((["--binary_filter", "absent"], "--binary_filter"),
                           (["--function", "absent"], "--function"),
                           (["--source_dirs", "absent"], "absent: No such file")):
        assert cause in annotate(profile, *options, code=1).stderr
    assert "--source_dirs" in annotate(profile, "--add_source_code", code=2).stderr


def test_a_stripped_or_replaced_binary_is_one_notice_each():
    program = Path(shutil.copy(workload(SOURCE), "program")).absolute()
    perfc("record", "-e", "cpu-clock:u", "-f", 4000, "--", program, 0.05)
    options = ["--source_dirs", ".", "--binary_filter", program]
    run("strip", program)
    done = annotate("perf.data", *options)
    assert "<leaf>" in done.stdout and done.stderr.count("no source lines") == 1
    program.write_text("not ELF")
    done = annotate("perf.data", *options)
    assert "Function: leaf" in done.stdout and done.stderr.count("no disassembly") == 1
    assert "not an ELF file" in done.stderr
