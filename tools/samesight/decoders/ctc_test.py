from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samesight.base.errors import SamesightError
from samesight.decoders.choice import decode, raw
from samesight.decoders.ctc import CTC
from samesight.inputs.dictionary import load_dictionary
from samesight.inputs.geometry import place
from samesight.inputs.settings import Settings, Size

LETTERS = tuple("abcdefghijkl")
LINE = place(Size(320, 48), Settings())


def logits(frames, alphabet="-abcdefghijkl"):
    """(T, C), in which each frame's character leads by 9."""
    return 9 * np.eye(len(alphabet), dtype=np.float32)[[alphabet.index(each) for each in frames]] - 2


def softmax(table):
    return np.exp(table) / np.exp(table).sum(axis=1, keepdims=True)


def read(values, dictionary=LETTERS):
    return decode("ctc", {"y": values}, LINE, Settings(dictionary=dictionary))


LAYOUTS = [lambda x: x[None], lambda x: x[:, None], lambda x: x.T[None], lambda x: x.T[None, :, None]]
SCALES = [np.asarray, softmax, lambda x: np.log(softmax(x))]


@given(
    st.lists(st.sampled_from("-abl"), max_size=8).map("".join),
    st.sampled_from(LAYOUTS),
    st.sampled_from(SCALES),
    st.sampled_from(["-abcdefghijkl", "abcdefghijkl-"]),
    st.booleans(),
)
def test_repeats_are_merged_and_then_blanks_dropped_in_any_layout(start, layout, scale, alphabet, spelled):
    frames = start.ljust(20, "-")
    expected = [each for each, _ in groupby(frames) if each != "-"]
    line = read(layout(scale(logits(frames, alphabet))), LETTERS if spelled else ())
    assert line.classes.tolist() == [alphabet.index(each) for each in expected]
    assert line.text == "".join(each if spelled else f"[{alphabet.index(each)}]" for each in expected)
    np.testing.assert_allclose(line.scores, 1 / (1 + 12 * np.exp(-9)), atol=1e-5)


@pytest.mark.parametrize(
    ("alphabet", "dictionary", "frames", "text"),
    [
        ("-abcdefghijkl ", LETTERS, "-a- -b--", "a b"),
        ("?abcdefghijkl-", LETTERS, "-a-?-l--", "a\N{REPLACEMENT CHARACTER}l"),
        ("-abcdefghijkl", ("[blank]", *LETTERS), "-a--l---", "al"),
        ("-abcdefghijkl", ("sch", *LETTERS[1:]), "-a--l---", "schl"),
    ],
)
def test_a_dictionary_may_lack_the_space_or_hold_the_blank(alphabet, dictionary, frames, text):
    assert read(logits(frames, alphabet)[None], dictionary).text == text


@pytest.mark.parametrize("dictionary", [LETTERS[:10], (*LETTERS, " "), (*LETTERS, "m", "n")])
def test_a_dictionary_of_another_length_is_refused(dictionary):
    with pytest.raises(
        SamesightError, match=rf"13 classes, and the dictionary {len(dictionary)} .*--dictionary"
    ):
        read(logits("-a--")[None], dictionary)


@pytest.mark.parametrize("path", [[0, 1, 1, 0, 1, 2, 0], [12, 0, 0, 12, 0, 1, 12, 12, -1]])
def test_a_graph_may_end_in_an_argmax(path):
    line = read(np.array([path]))
    assert (line.text, line.scores) == ("aab", None)


@pytest.mark.parametrize(
    ("frames", "frame", "rival", "scores", "gaps"),
    [
        ("-a---b--", 3, "c", [1, 1], [1, 0.5, 1]),
        ("-a---b--", 3, "a", [1, 1], [1, 0.5, 1]),
        ("-a---b--", 2, "a", [1, 1], [1, 1, 1]),
        ("-aa--b--", 2, "-", [1, 1], [1, 1, 1]),
        ("-a---b--", 5, "-", [1, 0.5], [1, 1, 1]),
        ("-a-a----", 2, "a", [0.5, 0.5], [1, 1, 1]),
        ("-aaa----", 2, "-", [1], [1, 0.5]),
    ],
)
def test_a_tie_counts_only_where_it_would_change_the_text(frames, frame, rival, scores, gaps):
    table = logits(frames)
    table[frame] = np.maximum(table[frame], logits(rival)[0] - 0.001)
    line = read(table[None])
    assert (line.scores.round(1).tolist(), line.gaps.round(1).tolist()) == (scores, gaps)


@pytest.mark.parametrize("overflow", [np.nan, np.inf])
def test_an_overflow_reaches_the_result(overflow):
    table = logits("-a--")
    table[3, 5] = overflow
    assert not read(table[None]).is_finite


def test_logits_and_their_log_softmax_are_one_raw_output():
    table = logits("-a--b---")
    first, second = (raw("ctc", {"y": each})["y"] for each in (table[None], np.log(softmax(table))[:, None]))
    np.testing.assert_allclose(first, second, atol=1e-5)


def test_only_a_wide_input_with_many_blanks_is_recognised():
    line = {"y": logits("-a--b-c--d--")[:, None]}
    assert CTC.recognises(line, LINE, Settings())
    assert not CTC.recognises(line, place(Size(224, 224), Settings()), Settings())
    tokens = np.random.default_rng(0).normal(0, 5, (1, 50, 384))
    assert not CTC.recognises({"y": tokens}, LINE, Settings())
    assert not CTC.recognises({"y": logits("abcdefghijk")[None]}, LINE, Settings())


@pytest.mark.parametrize(
    "content",
    ["0\n \n#\né", "\ufeff0\r\n \r\n#\r\né\r\n\r\n", "\n0 \n \n#\t\né\n", "0\r \r#\ré", "0 #é\n"],
)
def test_a_dictionary_keeps_its_digits_and_its_space(tmp_path, content):
    (tmp_path / "keys.txt").write_bytes(content.encode())
    assert load_dictionary(tmp_path / "keys.txt") == ("0", " ", "#", "é")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "is empty"),
        ("a\n\nb", "line 2 is empty"),
        ("characters\na\nb", "line 1, 'characters'"),
        ("a\t1\nb\t2", "line 1"),
        ('"a"\n"b"', "several characters in most lines"),
    ],
)
def test_what_would_shift_a_dictionary_is_refused(tmp_path, content, message):
    (tmp_path / "keys.txt").write_text(content)
    with pytest.raises(SamesightError, match=message):
        load_dictionary(tmp_path / "keys.txt")
