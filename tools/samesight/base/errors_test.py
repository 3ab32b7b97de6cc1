import pytest

from samesight.base.errors import SamesightError, explained, located, require


@pytest.mark.parametrize(
    ("error", "gist"),
    [
        (RuntimeError("two\n  lines."), "two lines"),
        (FileNotFoundError(2, "No such file", "name"), "No such file"),
        (KeyError("boxes"), "'boxes' is missing"),
        (AssertionError(), "AssertionError"),
        (ValueError("x" * 1000), "x" * 400 + "…"),
    ],
    ids=["lines", "system", "key", "empty", "long"],
)
def test_another_library_s_error_becomes_one_line(error, gist):
    with pytest.raises(SamesightError) as raised, explained("cannot load", "Try again."):
        raise error
    assert str(raised.value) == f"cannot load: {gist}. Try again."


def test_our_own_error_gains_a_place_but_no_second_explanation():
    with pytest.raises(SamesightError, match=r"^a\.toml: bad size\.$"), located("a.toml"), explained("outer"):
        raise SamesightError("bad size.")


def test_a_missing_package_names_its_extra():
    with pytest.raises(SamesightError, match=r"cannot import absent_runtime.*pip install.*\[openvino\]"):
        require("absent_runtime", "openvino")
