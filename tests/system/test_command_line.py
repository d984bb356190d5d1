"""What perfc does before any command runs."""
import pytest

from tests.harness import perfc


def test_help_and_version_go_to_stdout():
    assert "Commands:" in perfc("--help").stdout
    assert perfc("--version").stdout.startswith("perfc 0.")


@pytest.mark.parametrize("words, cause", [
    ([], "no command given"),
    (["recrod"], "unknown command 'recrod'"),
    (["--devise", "x"], "unknown option --devise"),
    (["--device"], "--device needs a value"),
    (["\033[2J"], "unknown command '\\x1b[2J'"),
])
def test_wrong_usage_names_the_cause(words, cause):
    assert cause in perfc(*words, code=2).stderr
