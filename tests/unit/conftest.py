"""Makes each case of each cmocka program a pytest test."""
import re
import subprocess

import pytest

from tests.harness import BUILD, ROOT


class CaseFailed(Exception):
    pass


class CmockaCase(pytest.Item):
    def runtest(self):
        done = subprocess.run([BUILD / "tests" / self.path.stem, self.name], cwd=ROOT, text=True,
                              errors="replace", stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if not done.returncode and "[  SKIPPED ]" in done.stdout:
            pytest.skip("needs root")
        if done.returncode or "[  PASSED  ] 1 test(s)" not in done.stdout:
            raise CaseFailed(done.stdout)

    def repr_failure(self, excinfo, style=None):
        return str(excinfo.value)

    def reportinfo(self):
        return self.path, 0, self.name


class CmockaProgram(pytest.File):
    def collect(self):
        for name in re.findall(r"cmocka_unit_test\w*\(\s*(\w+)", self.path.read_text()):
            yield CmockaCase.from_parent(self, name=name)


def pytest_collect_file(file_path, parent):
    if file_path.match("test_*.c"):
        return CmockaProgram.from_parent(parent, path=file_path)
    return None
