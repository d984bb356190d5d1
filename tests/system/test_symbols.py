"""The right file and the right name, for files of every layout and machine."""
import os
import random
import re
import shutil
import zipfile
from pathlib import Path

import pytest

from tests.harness import ROOT, WORKLOADS, run, wait_for, workload
from tests.system.symbolizing import (KERNEL, MODULE, SYMBOL_MAP, ask, ask_mapped, build, build_id,
                                      functions, line_of, loads, names_in, objdump)

SHARED = ("-shared", "-fPIC")
WANTED = ["local_function", "exported_function"]
DEVICE_PATH = "/nowhere/lib/libnames.so"
NAMES_SOURCE = str(WORKLOADS / "symbols/names.c")


@pytest.fixture(autouse=True)
def home(work, monkeypatch):
    monkeypatch.setenv("HOME", str(work))


def ask_wanted(path, original, *options, **how):
    known = functions(original)
    return ask_mapped(path, [known[name][0] for name in WANTED], *options, like=original, **how)


def ask_device(original, *options, path=DEVICE_PATH, **how):
    return ask_wanted(path, original, "--build-id", build_id(original), *options, **how)


def split(original, stripped, debug=None, *flags):
    for path in filter(None, (stripped, debug)):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    if debug:
        run("objcopy", "--only-keep-debug", original, debug)
    run("objcopy", "--strip-all", *flags, original, stripped)
    return Path(stripped).absolute()


LAYOUTS = [(f"-fuse-ld={linker}", *kind) for linker in ("bfd", "gold", "lld")
           for kind in (("-pie",), ("-no-pie",), SHARED)] + [
    ("-fuse-ld=lld", "-Wl,--no-rosegment"),
    ("-Wl,-z,noseparate-code",),
    ("-fuse-ld=lld", "-Wl,-z,max-page-size=16384", *SHARED),
    ("-Wl,-z,max-page-size=65536", *SHARED),
    ("-static",),
]


@pytest.mark.parametrize("flags", LAYOUTS, ids=" ".join)
def test_names_hold_from_first_byte_to_last_in_every_layout(flags):
    program = build(*flags)
    known = functions(program)
    edges = [known[name][0] + at for name in WANTED for at in (0, known[name][1] - 1)]
    answer = ask_mapped(program, edges)
    assert names_in(answer) == [name for name in WANTED for _ in range(2)]
    assert [place["vaddr"] for place in answer["places"]] == edges


def test_a_second_code_segment_at_another_distance():
    program = build("-DFAR_SECTION", "-no-pie", "-Wl,--section-start=.far=0x9000000")
    first, second = loads(program)
    assert first.address - first.offset != second.address - second.offset
    address = functions(program)["far_function"][0]
    place = ask_mapped(program, [address], "--lines")["places"][0]
    assert place["name"] == place["frames"][0][0] == "far_function"
    # The one layout that perf.data keeps must lead a later reader to the embedded name.
    later = ask_mapped("/gone", [address], "--min-vaddr", first.address, "--min-vaddr-offset",
                       first.offset, "--embed", f"{place['vaddr']},1,kept", like=program)
    assert names_in(later) == ["kept"]


def test_a_stripped_function_does_not_take_its_neighbours_name():
    original = build(*SHARED)
    answer = ask_wanted(split(original, "stripped"), original)
    assert names_in(answer) == [None, "exported_function"]
    assert "stripped" in answer["why"]


def test_symbols_without_sizes_labels_and_nesting():
    library = build("-shared", source="symbols/assembly.S")
    start = functions(library)["enclosing"][0] - 32
    expected = {0: "unsized", 15: "unsized", 16: None, 32: "enclosing", 36: "enclosing",
                40: "nested", 44: "enclosing", 48: None}
    answer = ask_mapped(library, [start + offset for offset in expected])
    assert names_in(answer) == list(expected.values())


def test_libc_shows_the_names_that_programs_call():
    libc = Path(run("gcc", "-print-file-name=libc.so.6").stdout.strip()).resolve()
    exported = {name: int(address, 16) for address, name in
                re.findall(r"^(\w+) [TW] (\w+)@@", run("nm", "-D", libc).stdout, re.M)}
    wanted = ["read", "malloc", "free", "open", "nanosleep", "clock_gettime", "__libc_start_main"]
    assert names_in(ask_mapped(libc, [exported[name] for name in wanted])) == wanted


def test_a_file_without_section_headers_has_its_exported_names():
    original = build(*SHARED)
    content = bytearray(original.read_bytes())
    content[0x28:0x30], content[0x3C:0x40] = bytes(8), bytes(4)
    Path("bare").write_bytes(content)
    assert names_in(ask_wanted(Path("bare").absolute(), original)) == [None, "exported_function"]


@pytest.mark.parametrize("machine", ["x86", "arm64", "arm", "thumb"])
def test_every_byte_of_a_foreign_function_has_its_name(machine):
    library = build(*SHARED, machine=machine)
    for name in WANTED:
        address, size = functions(library, machine)[name]
        assert names_in(ask_mapped(library, range(address, address + size))) == [name] * size


def called_by(program, machine, function):
    """The last target of a direct call in a function, according to objdump."""
    text = objdump(program, function, machine)
    return int(re.findall(r"\t(?:call|blx?)\s+(\w+) <(?!__x86|local_)", text)[-1], 16)


@pytest.mark.parametrize("machine, flags", [
    ("x86-64", SHARED), ("x86-64", ("-no-pie",)), ("x86-64", ("-fuse-ld=gold", *SHARED)),
    ("x86-64", ("-fuse-ld=lld", *SHARED)), ("x86-64", ("-fcf-protection", "-Wl,-z,ibtplt")),
    ("x86-64", ("-fuse-ld=lld", "-Wl,-z,force-ibt", "-fcf-protection", *SHARED)),
    ("x86", SHARED), ("x86", ("-no-pie", "-fno-pic")), ("x86", ("-Wl,-z,now", *SHARED)),
    ("x86", ("-fuse-ld=lld", *SHARED)), ("x86", ("-Wl,-z,ibtplt", *SHARED)),
    ("arm64", SHARED), ("arm64", ("-fuse-ld=lld", *SHARED)),
    ("arm64", ("-no-pie", "-mbranch-protection=standard", "-Wl,-z,force-bti,-z,pac-plt")),
    ("arm", SHARED), ("thumb", SHARED), ("arm", ("-Wl,--long-plt", *SHARED)),
    ("thumb", ("-fuse-ld=lld", *SHARED)),
], ids=str)
def test_plt_stubs_are_named_after_what_they_call(machine, flags):
    program = build(*flags, machine=machine)
    stubs = [called_by(program, machine, caller) + offset for offset in (0, 5)
             for caller in ("exported_function", "points_and_calls", "calls_indirect")]
    assert names_in(ask_mapped(program, stubs)) == ["puts@plt", "getpid@plt", "indirect@plt"] * 2


def test_a_static_programs_stubs_are_named():
    program = build("-static")
    stub = called_by(program, "x86-64", "calls_indirect")
    assert names_in(ask_mapped(program, [stub])) == ["indirect@plt"]


def test_gnu_debugdata_adds_to_the_exported_names():
    original = build(*SHARED)
    run("objcopy", "--only-keep-debug", original, "mini")
    run("objcopy", "--strip-all", "--keep-symbol=local_function", "mini")
    run("xz", "mini")
    stripped = split(original, "stripped", None, "--add-section", ".gnu_debugdata=mini.xz")
    assert names_in(ask_wanted(stripped, original)) == WANTED


@pytest.mark.parametrize("build_ids", ["sha1", "none"])
@pytest.mark.parametrize("debug", ["lib/names.debug", "lib/.debug/names.debug"])
def test_gnu_debuglink_is_followed_only_to_the_right_build(debug, build_ids):
    original = build(*SHARED, f"-Wl,--build-id={build_ids}")
    stripped = split(original, "lib/names", debug, f"--add-gnu-debuglink={debug}")
    assert names_in(ask_wanted(stripped, original)) == WANTED
    other = build(*SHARED, f"-Wl,--build-id={build_ids}", "-O0")
    run("objcopy", "--only-keep-debug", other, debug)
    answer = ask_wanted(stripped, original)
    assert names_in(answer) == [None, "exported_function"]
    assert re.search("names.debug: its (build id|checksum)", answer["why"])


@pytest.mark.parametrize("place, options", [
    ("fs" + DEVICE_PATH, ["--symfs", "fs"]),
    ("fs/libnames.so", ["--symfs", "fs/"]),
    ("fs/usr/lib/debug/.build-id/{0}/{1}.debug", ["--symfs", "fs"]),
    ("out/a/b/c/renamed", ["--symdir", "empty", "--symdir", "out"]),
    (".debug/.build-id/{0}/{1}/elf", []),
    ("cache/perfd/build-id/{0}{1}", []),
])
def test_places_in_which_files_are_found(place, options):
    original = build(*SHARED)
    identity = build_id(original)
    Path("empty").mkdir()
    build(*SHARED, to=place.format(identity[:2], identity[2:]))
    assert names_in(ask_device(original, *options)) == WANTED


def test_build_id_list_of_a_binary_cache():
    original = build(*SHARED, to="fs/some/other name.so")
    Path("fs/build_id_list").write_bytes(
        f"\ufeff0x{build_id(original)}=some/other name.so\r\nnonsense\r\n=\r\n".encode())
    assert names_in(ask_device(original, "--symfs", "fs")) == WANTED


def test_symdir_survives_loops_and_fifos_and_prefers_symbols():
    original = build(*SHARED, "-g0", to="out/m/unstripped")
    for name in "a", "z":
        split(original, f"out/{name}/stripped", None, "--keep-symbol=main")
    os.symlink("..", "out/m/loop")
    os.mkfifo("out/fifo")
    assert names_in(ask_device(original, "--symdir", "out")) == WANTED


@pytest.mark.parametrize("style", ["md5", "0x0123456789abcdef", "0x" + "ab" * 32])
def test_build_ids_that_perf_data_pads_or_cuts(style):
    original = build(*SHARED, f"-Wl,--build-id={style}", to="out/library")
    kept = build_id(original).ljust(40, "0")[:40]
    answer = ask_wanted(DEVICE_PATH, original, "--build-id", kept, "--symdir", "out")
    assert names_in(answer) == WANTED


def test_a_wrong_build_is_never_used():
    original, wrong = build(*SHARED), build(*SHARED, "-O0", to="fs/libnames.so")
    for path, options in (wrong, []), (DEVICE_PATH, ["--symfs", "fs", "--symdir", "fs"]):
        answer = ask_device(original, "--lines", *options, path=path)
        assert names_in(answer) == [None, None]
        assert not any(place["frames"] for place in answer["places"])
        assert f"build id is {build_id(wrong)}, not {build_id(original)}" in answer["why"]


def test_without_build_ids_embedded_symbols_expose_a_replaced_file():
    flags = (*SHARED, "-Wl,--build-id=none")
    original = build(*flags, to="library")
    address, size = functions(original)["exported_function"]
    embedded = ["--embed", f"{address},{size},embedded_name"]
    assert names_in(ask_wanted(original, original, *embedded)) == [WANTED[0], "embedded_name"]
    answer = ask_wanted(build(*flags, "-O0", to="library"), build(*flags), *embedded)
    assert names_in(answer) == [None, "embedded_name"]
    assert "not the file that ran" in answer["why"]


@pytest.mark.parametrize("page", [4096, 16384])
def test_a_debug_only_file_with_other_offsets(page):
    original = build(*SHARED, "-fuse-ld=lld", f"-Wl,-z,max-page-size={page}")
    stripped = split(original, "stripped", "out/names.debug")
    load = loads(original)[0]
    assert loads("out/names.debug")[0].offset != load.offset
    embedded = ["--min-vaddr", load.address, "--min-vaddr-offset", load.offset]
    for path, options in (stripped, []), (DEVICE_PATH, embedded), (DEVICE_PATH, []):
        answer = ask_device(original, "--symdir", "out", *options, path=path, page=page)
        assert names_in(answer) == WANTED


def test_two_libraries_in_one_apk():
    libraries = {"lib/a.so": build(*SHARED, "-O0"), "lib/b.so": build(*SHARED)}
    with zipfile.ZipFile("base.apk", "w") as archive:
        for name, library in libraries.items():
            archive.write(library, name)
    for name, library in libraries.items():
        answer = ask_device(library, "--symfs", ".", "--lines", path=f"/base.apk!/{name}")
        assert names_in(answer) == WANTED
        assert [place["frames"][-1][0] for place in answer["places"]] == WANTED


@pytest.mark.parametrize("make, reason", [
    (os.mkfifo, "not a regular file"),
    (os.mkdir, "not a regular file"),
    (lambda path: Path(path).write_text("#!/bin/sh\n"), "not an ELF file"),
    (lambda path: Path(path).touch(), "not an ELF file"),
    (lambda path: None, "not on this host"),
])
def test_what_is_not_elf_has_a_reason(make, reason):
    make("thing")
    answer = ask(Path("thing").absolute(), [0x1234], "--lines")
    assert answer["places"] == [{"vaddr": 0x1234, "name": None, "frames": []}]
    assert reason in answer["why"] and reason in answer["why_no_source"]


def test_anonymous_code_is_not_taken_for_a_missing_file():
    assert "JIT" in ask("//anon", [0x1234])["why"]


def test_truncated_and_corrupt_files_cost_only_their_names():
    original = build(*SHARED)
    content, load = original.read_bytes(), loads(original)[0]
    tables = content.rindex(bytes(200000)) + 200000
    chance, named = random.Random(1), set()
    for attempt in range(80):
        damaged = bytearray(content)
        for _ in range(30):
            low, high = chance.choice([(64, 0x700), (tables, len(content))])
            damaged[chance.randrange(low, high)] = chance.choice([0, 0x7F, 0xFF, attempt])
        Path("damaged").write_bytes(damaged if attempt % 8 else content[:attempt**3 % len(content)])
        answer = ask(Path("damaged").absolute(), range(load.offset, load.offset + load.size, 16),
                     "--lines", "--disassemble")
        named.add("local_function" in names_in(answer))
    assert named == {True, False}


@pytest.mark.root
def test_debuginfod_supplies_names_lines_and_code(spawn, monkeypatch):
    original = build(*SHARED, to="served/libnames.so")
    # The server listens on every interface, so it gets a network that has only loopback.
    server = spawn("unshare", "--net", "sh", "-c", "ip link set lo up && echo ready && "
                   "exec debuginfod -F -p 8002 -d :memory: -c 1 served >/dev/null 2>&1")
    assert server.stdout.readline() == "ready\n"
    inside = ["nsenter", f"--target={server.pid}", "--net"]
    assert names_in(ask_device(original, prefix=inside)) == [None, None]

    monkeypatch.setenv("DEBUGINFOD_URLS", "http://127.0.0.1:8002")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def is_served():
        found = run(*inside, "debuginfod-find", "debuginfo", build_id(original), code=None)
        shutil.rmtree("cache", ignore_errors=True)
        return found.returncode == 0

    wait_for(is_served, "debuginfod")
    answer = ask_device(original, "--lines", "--disassemble", prefix=inside)
    assert names_in(answer) == WANTED
    assert all(place["frames"] and place["instructions"] for place in answer["places"])
    assert answer["stderr"].count("asking debuginfod") == 1
    other = build(*SHARED, "-O0")
    assert names_in(ask_device(other, prefix=inside)) == [None, None]

    monkeypatch.setenv("DEBUGINFOD_URLS", "http://127.0.0.1:1")
    answer = ask_device(build(), "--lines", prefix=inside)
    assert answer["stderr"].count("cannot download from debuginfod") == 1


def test_perf_map_of_a_foreign_profile():
    Path("perf-12.map").write_bytes(b"1000 100 old code\r\n1080 10 older\nnonsense\n\n"
                                    b"0x1000 0x200 JS:*new code a.js:1\n2000 10 last")
    answer = ask(Path("perf-12.map").absolute(), [0x1000, 0x1088, 0x1200, 0x200F],
                 "--kind", SYMBOL_MAP)
    assert names_in(answer) == ["JS:*new code a.js:1"] * 2 + [None, "last"]


TEXT = 0xFFFFFFFF81000000
SLIDE = 0x1E00000
MODULE_START = 0xFFFFFFFFC0010000
KALLSYMS = f"""\
{TEXT:x} T _text
{TEXT + 0x1000:x} T _stext
{TEXT + 0x2000:x} t __do_sys_getpid
{TEXT + 0x2000:x} T __x64_sys_getpid
{TEXT + 0x2010:x} t $x
{TEXT + 0x2100:x} W weak_function
{TEXT + 0x3000:x} T _etext
{TEXT + 0x4000:x} D some_data
{MODULE_START + 0x1000:x} t other_function\t[other]
{MODULE_START + 0x100:x} t first_function\t[my_module]
"""


def kernel_at(text):
    return ["--kind", KERNEL, "--start", text, "--offset", text, "--end", text + 0x100000]


@pytest.mark.parametrize("slide, ending", [(0, "\n"), (0, "\r\n"), (SLIDE, "\n")])
def test_kallsyms_also_from_another_boot(slide, ending):
    Path("kallsyms").write_bytes(KALLSYMS.replace("\n", ending).encode())
    addresses = [TEXT + slide + offset for offset in (0x2020, 0x2FFF, 0x3000, 0x4000)]
    answer = ask("[kernel.kallsyms]", [*addresses, MODULE_START + 0x100], "--kallsyms", "kallsyms",
                 *kernel_at(TEXT + slide))
    in_module = None if slide else "first_function [my_module]"
    assert names_in(answer) == ["__x64_sys_getpid", "weak_function", None, None, in_module]


@pytest.mark.parametrize("text, reason", [
    (re.sub(r"^\w+", "0" * 16, KALLSYMS, flags=re.M), "hides its addresses"),
    (KALLSYMS.replace("\n", "\r"), "not a copy of /proc/kallsyms"),
], ids=["hidden", "no lines"])
def test_unusable_kallsyms_has_a_reason(text, reason):
    Path("kallsyms").write_bytes(text.encode())
    answer = ask("[kernel.kallsyms]", [TEXT], "--kallsyms", "kallsyms", "--build-id", "12" * 20,
                 *kernel_at(TEXT))
    assert names_in(answer) == [None] and reason in answer["why"]


def test_this_hosts_kernel_lends_no_names_to_another():
    first = int(Path("/proc/kallsyms").open().readline().split()[0], 16) or TEXT
    for identity in [], ["--build-id", "12" * 20]:
        answer = ask("[kernel.kallsyms]", [first + 0x5000], *identity, *kernel_at(first))
        assert names_in(answer) == [None]


@pytest.mark.root
def test_this_hosts_kernel_names_a_profile_of_its_earlier_boot():
    listed = dict(reversed(pair) for pair in re.findall(
        r"^(\w+) [Tt] (_text|_stext|vfs_read)$", Path("/proc/kallsyms").read_text(), re.M))
    text = int(listed.get("_text", listed["_stext"]), 16) + SLIDE
    identity = re.search(rb"\x14\0\0\0\x03\0\0\0GNU\0(.{20})",
                         Path("/sys/kernel/notes").read_bytes(), re.S)[1].hex()
    answer = ask("[kernel.kallsyms]", [int(listed["vfs_read"], 16) + SLIDE], "--build-id", identity,
                 *kernel_at(text))
    assert names_in(answer) == ["vfs_read"]


@pytest.mark.parametrize("options", [["--vmlinux", "out/vmlinux"], ["--symdir", "out"]])
def test_vmlinux_is_lined_up_with_a_randomized_kernel(options):
    image = build("-nostdlib", "-static", "-mcmodel=kernel", "-fno-pic", "-Wl,-e,0",
                  f"-Wl,-Ttext={TEXT:#x},--defsym=_text=ADDR(.text)", source="symbols/kernel.c",
                  to="out/vmlinux")
    address = functions(image)["second_function"][0] + SLIDE
    arguments = ["[kernel.kallsyms]", [address], *options, *kernel_at(TEXT + SLIDE)]
    place = ask(*arguments, "--build-id", build_id(image), "--lines", "--disassemble")["places"][0]
    assert (place["name"], place["vaddr"]) == ("second_function", address)
    assert place["frames"][0][2] == line_of("symbols/kernel.c", "in second_function")
    assert place["instructions"][-1][1].startswith("ret")
    assert names_in(ask(*arguments, "--build-id", "12" * 20)) == [None]


def test_a_module_is_named_by_kallsyms_and_by_its_file():
    Path("kallsyms").write_text(KALLSYMS)
    mapped = ["--kind", MODULE, "--start", MODULE_START, "--end", MODULE_START + 0x2000]
    addresses = [MODULE_START + offset for offset in (0, 0x100, 0x1000)]
    for path in "[my_module]", "/lib/modules/1.0/my-module.ko.xz":
        answer = ask(path, addresses, "--kallsyms", "kallsyms", *mapped)
        assert names_in(answer) == [None, "first_function", None]

    # The one embedded function shows that .text does not start the module.
    module = build("-r", "-nostdlib", "-Wl,--build-id", source="symbols/kernel.c", to="out/m.ko")
    first, second = (functions(module)[name] for name in ("first_function", "second_function"))
    answer = ask("[my_module]", [MODULE_START, MODULE_START + 0x100 + second[0]], *mapped,
                 "--build-id", build_id(module), "--symdir", "out", "--disassemble",
                 "--embed", f"{0x100 + first[0]},{first[1]},first_function")
    assert names_in(answer) == [None, "second_function"]
    assert answer["places"][1]["instructions"][-1][1].startswith("ret")


def assert_inlined_frames(path, original, *options):
    store = int(re.search(r"(\w+):.*\$0x5eed", objdump(original, "has_inlined_calls"))[1], 16)
    answer = ask_mapped(path, [store], "--lines", *options, like=original)
    header = "symbols/inlined.h"
    assert [(name, os.path.normpath(file), line)
            for name, file, line in answer["places"][0]["frames"]] == [
        ("inlined_inner", str(WORKLOADS / header), line_of(header, "stores")),
        ("inlined_outer", str(WORKLOADS / header), line_of(header, "calls inlined_inner")),
        ("has_inlined_calls", NAMES_SOURCE, line_of("symbols/names.c", "calls inlined_outer")),
    ], answer


@pytest.mark.parametrize("compiler, flag", [
    ("gcc", "-gdwarf-5"), ("gcc", "-gdwarf-4"), ("gcc", "-gz"), ("gcc", "-flto"),
    ("gcc", "-gsplit-dwarf"), ("clang", "-gdwarf-5"), ("clang", "-gdwarf-4"),
])
def test_source_lines_and_inlined_frames(compiler, flag):
    library = workload("symbols/names.c", *SHARED, flag, compiler=compiler)
    assert_inlined_frames(library, library)


def test_a_fifo_in_place_of_split_dwarf_costs_only_inlined_frames():
    run("gcc", "-O2", "-g", "-gsplit-dwarf", f"-I{ROOT}", *SHARED, "-o", "library", NAMES_SOURCE)
    (split_file,) = Path().glob("*.dwo")
    split_file.unlink()
    os.mkfifo(split_file)
    library = Path("library").absolute()
    for place in ask_wanted(library, library, "--lines")["places"]:
        assert [frame[:2] for frame in place["frames"]] == [[None, NAMES_SOURCE]]


def test_dwarf_strings_without_their_terminator_are_refused():
    library = build(*SHARED, to="library")
    run("objcopy", "--dump-section", ".debug_line_str=strings", library)
    Path("strings").write_bytes(Path("strings").read_bytes()[:-1] + b"x")
    run("objcopy", "--update-section", ".debug_line_str=strings", library)
    answer = ask_wanted(library, library, "--lines")
    assert "damaged" in answer["why_no_source"] and names_in(answer) == WANTED


def test_debug_files_that_dwz_has_split():
    original = build(*SHARED)
    stripped = split(original, "stripped", "out/one.debug")
    shutil.copy("out/one.debug", "out/two.debug")
    run("dwz", "-m", "out/shared.debug", "-M", "/usr/lib/debug/.dwz/names.debug", "out/one.debug",
        "out/two.debug")
    assert_inlined_frames(stripped, original, "--symdir", "out")
    os.remove("out/shared.debug")
    answer = ask_wanted(stripped, original, "--symdir", "out", "--lines")
    assert ".dwz/names.debug" in answer["why_no_source"] and names_in(answer) == WANTED


@pytest.mark.parametrize("option, value, cause", [
    ("--symfs", "absent", "No such file"), ("--symdir", __file__, "not a directory"),
    ("--kallsyms", ".", "not a regular file"), ("--vmlinux", __file__, "not an ELF file"),
])
def test_options_that_name_nothing_usable_are_refused(option, value, cause):
    with pytest.raises(AssertionError, match=f"{option} {value}: {cause}"):
        ask("/file", [0], option, value)
