import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samesight.base import long_json
from samesight.base.errors import SamesightError
from samesight.base.files import MEGABYTE
from samesight.base.long_json import LongJson, Span

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=40),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=4), inner, max_size=4),
    max_leaves=12,
)


@pytest.fixture(scope="module", autouse=True)
def short_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(long_json, "_CHUNK", 1)
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("long")


def read(path, limit=MEGABYTE):
    file = LongJson(path, limit)
    lists = {key: list(file.items()) for key in file.keys()}  # noqa: SIM118
    file.finish()
    return file, lists


@settings(max_examples=40)
@given(
    st.dictionaries(st.text(max_size=4), st.lists(VALUES, max_size=5), max_size=3),
    st.sampled_from([None, 0, 3]),
    st.booleans(),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.sampled_from([("a.json", bytes), ("a.json.gz", gzip.compress)]),
)
def test_any_spelling_reads_as_it_does_whole(folder, document, indent, escaped, encoding, form):
    path = folder / form[0]
    path.write_bytes(form[1](json.dumps(document, indent=indent, ensure_ascii=escaped).encode(encoding)))
    file, lists = read(path)
    assert {key: [value for value, _ in items] for key, items in lists.items()} == document
    for key, items in lists.items():
        assert [file.read_again(span)[0] for _, span in items] == document[key]
        if items:
            assert file.read_again(Span(items[0][1].start, items[-1][1].end)) == document[key]


@given(st.data())
def test_damage_is_refused_just_where_the_whole_parser_refuses_it(folder, data):
    text = '{"a": [1.5e3, "x\\u00e9\\"", {"b": [null, true]}, -Infinity], "c": [], "d": [12345678901234567890123]}'
    at = data.draw(st.integers(0, len(text) - 1))
    damaged = (
        text[:at] + data.draw(st.sampled_from(["", *',:"]}x'])) + text[at + 1 :] * data.draw(st.booleans())
    )
    (folder / "b.json").write_text(damaged)
    try:
        whole = json.loads(damaged)
    except ValueError:
        with pytest.raises(SamesightError, match=r"b\.json is not valid JSON"):
            read(folder / "b.json")
    else:
        assert {key: [x for x, _ in own] for key, own in read(folder / "b.json")[1].items()} == whole


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('"' + "x" * 2 * MEGABYTE + '"', "entry that is over the limit of 1 MB"),
        ('"' + "x" * MEGABYTE + '"', "entry that is over the limit of 1 MB"),
        (" " * 2 * MEGABYTE, "entry that is over the limit of 1 MB"),
        ("[" * 100_000, "nested too deeply"),
        ("1" * 5000, "cannot read"),
    ],
    ids=["long", "just too long", "space", "deep", "digits"],
)
def test_a_value_past_a_limit_is_refused(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(long_json, "_CHUNK", 1000)
    (tmp_path / "a.json").write_text('{"a": [' + content + "]}")
    with pytest.raises(SamesightError, match=message):
        read(tmp_path / "a.json")


@pytest.mark.posix
def test_the_file_may_be_replaced_but_not_changed(tmp_path):
    path = tmp_path / "a.json"
    path.write_text('{"a": [1]}')
    file, lists = read(path)
    path.rename(tmp_path / "b.json")
    path.write_text('{"a": [2]}')
    assert file.read_again(lists["a"][0][1]) == [1]
    (tmp_path / "b.json").write_text('{"a": [33]}')
    with pytest.raises(SamesightError, match=r"a\.json was changed"):
        file.read_again(lists["a"][0][1])
