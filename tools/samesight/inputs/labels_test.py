import contextlib
import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samesight.base.errors import SamesightError
from samesight.base.files import MEGABYTE
from samesight.inputs.labels import load_labels

IN_ORDER = {0: "cat", 1: "café sign", 2: "no"}
WITH_GAPS = {1: "cat", 2: "café sign", 7: "no"}
LABEL_MAP = """# Not an item { id: 9 }
item {
  name: "/m/01"
  id: 1
  display_name: "cat"
  keypoints { id: 0 label: "nose" }
}
item { id: 2, name: 'café sign' }
item: { name: "no" id: 7 }
"""
FORMS = {
    "plain.txt": ("cat\ncafé sign\nno\n", IN_ORDER),
    "titled.txt": ("Classes:\n\ncat\ncafé sign\nno\n", IN_ORDER),
    "commented.names": ("# Version 2\ncat\ncafé sign\nno\n", IN_ORDER),
    "double_spaced.txt": ("cat\n\ncafé sign\n\nno\n", IN_ORDER),
    "column.csv": ('class_name\n"cat",\n"café sign",\nno,\n,\n', IN_ORDER),
    "placeholders.txt": ("???\ncat\nn/a\nn/a\n", {0: "???", 1: "cat", 2: "n/a", 3: "n/a"}),
    "digits.txt": ("7\n3\n", {0: "7", 1: "3"}),
    "some_digits.txt": ("cat\n7 up\ndog\n", {0: "cat", 1: "7 up", 2: "dog"}),
    "synsets.txt": ("n01 cat, puss\nn02 label, tag\n", {0: "n01 cat, puss", 1: "n02 label, tag"}),
    "numbered.txt": ("1  cat\n2  café sign\n7  no\n", WITH_GAPS),
    "numbered_title.txt": ("My detector\n1. cat\n\n2. café sign\n7. no\n", WITH_GAPS),
    "colons.txt": ("1:cat\n2: café sign\n7 : no\n", WITH_GAPS),
    "tabs.tsv": ("1\tcat\n2\tcafé sign\n7\tno\n", WITH_GAPS),
    "id_last.csv": ("cat,1\ncafé sign,2\nno,7\n", WITH_GAPS),
    "table.csv": ("Exported\n\nName;Colour;Class ID\ncat;red;1.0\ncafé sign;;2\n;;\nno;blue;7\n", WITH_GAPS),
    "dict.txt": ("{1: 'cat',\n 2: 'café sign',\n 7: 'no'}\n", WITH_GAPS),
    "list.json": ('["cat", "café sign", "no"]\n', IN_ORDER),
    "map.JSON": ('{"7": "no", "1": "cat", "2": "café sign"}\n', WITH_GAPS),
    "inverse.json": ('{"cat": 1, "café sign": 2, "no": 7}\n', WITH_GAPS),
    "index.json": ('{"0": ["n1", "cat"], "1": ["n2", "café sign"], "2": ["n3", "no"]}\n', IN_ORDER),
    "config.json": (json.dumps({"depth": 50, "id2label": WITH_GAPS}), WITH_GAPS),
    "coco.json": (
        json.dumps({"categories": [{"id": k, "name": v} for k, v in WITH_GAPS.items()]}),
        WITH_GAPS,
    ),
    "map.yml": ("1: cat\n2: café sign\n7: no\n", WITH_GAPS),
    "data.yaml": ("path: ../x # root\nnames:\n  0: cat\n  1: café sign\n  2: no\n", IN_ORDER),
    "data_list.yaml": ("nc: 3\nnames: [cat, café sign, no]\n", IN_ORDER),
    "map.pbtxt": (LABEL_MAP, WITH_GAPS),
    "label_map.txt": (LABEL_MAP, WITH_GAPS),
}
SAVED_AS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old_mac": lambda text: text.replace("\n", "\r"),
    "combining_accents": lambda text: text.replace("é", "e\u0301"),
    "no_last_newline": str.rstrip,
    "padded": lambda text: "\n" + text.replace("\n", "  \n") + "\n\n",
}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")

    def load(name, text, encoding="utf-8"):
        (folder / name).write_bytes(text.encode(encoding))
        return load_labels(folder / name)

    return load


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("name", FORMS)
def test_every_form_however_it_was_saved(load, name, saved_as):
    text, expected = FORMS[name]
    assert load(name, SAVED_AS[saved_as](text)) == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "\n\n", "names no class"),
        ("a.txt", "cat\ndog\n\nowl\n", "line 3 is empty"),
        ("a.txt", "label\ncat\n", "line 1, 'label', may be a title or a class"),
        ("a.txt", "price labels\ncat\n", "may be a title or a class"),
        ("a.txt", "cat,dog,owl\n", "one class or several"),
        ("a.txt", "30 km/h\n50 km/h\n", "may be an id or part of the name"),
        ("a.txt", "0 cat\n1 dog\nowl\n", "line 3 lacks an id"),
        ("a.txt", "0 cat\n0 dog\n", "id 0 has two names"),
        ("a.csv", "id,name\n1,cat, puss\n", "more cells than the header"),
        ("a.csv", "id,name\none,cat\n", "'one' is not a class id"),
        ("a.json", '{"0": null}', "id 0 has no name"),
        ("a.json", '{"0": "cat", "0": "dog"}', "'0' comes twice"),
        ("a.json", "3", "neither a list nor a map"),
        ("a.yaml", "0: cat\n1: dog\n1: owl\n", "'1' comes twice"),
        ("a.yaml", "nc: 80\n", "no names"),
        ("a.yaml", "names: [cat\n", "line 1"),
        ("a.yaml", "- " * 5000, "nested too deeply"),
        ("a.pbtxt", "item { id: 1 name: 'cat'", "braces do not match"),
        ("a.pbtxt", "item { name: 'cat' }", "has no id"),
    ],
    ids=lambda value: value[:30],
)
def test_what_could_be_misread_is_refused_with_its_cause(load, name, text, cause):
    with pytest.raises(SamesightError, match=f"{name}.*{cause}"):
        load(name, text)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_are_told_to_use_utf8(load, encoding):
    with pytest.raises(SamesightError, match=r"(?i)save it as UTF-8"):
        load("a.txt", "cat\ncafé sign\n", encoding)


@pytest.mark.parametrize(("name", "megabytes"), [("a.yaml", 4), ("a.txt", 64)])
def test_size_limits(load, name, megabytes):
    with pytest.raises(SamesightError, match=f"over the limit of {megabytes} MB"):
        load(name, "x" * (megabytes * MEGABYTE + 1))


NAMES = st.text("abé猫1 ,;:\"'#-", min_size=1, max_size=8).map(lambda name: " ".join(f"x{name}".split()))


@given(st.dictionaries(st.integers(0, 10**6), NAMES, min_size=1), st.sampled_from(",;\t|"))
def test_any_names_survive_a_table_json_and_a_label_map(load, labels, separator):
    table = io.StringIO()
    csv.writer(table, delimiter=separator).writerows([("id", "name"), *labels.items()])
    items = [
        f"item {{ id: {key} name: {json.dumps(name, ensure_ascii=False)} }}" for key, name in labels.items()
    ]
    assert load("a.csv", table.getvalue()) == labels
    assert load("a.json", json.dumps(labels)) == labels
    assert load("a.pbtxt", "\n".join(items)) == labels


PIECES = [*"\n\t ,;:{}[]\"'#-&*?01²", "id", "name", "names", "item", "cat", "null"]


@given(st.sampled_from(["a.txt", "a.json", "a.yaml", "a.pbtxt"]), st.lists(st.sampled_from(PIECES)))
def test_any_text_gives_labels_or_our_error(load, name, pieces):
    with contextlib.suppress(SamesightError):
        labels = load(name, "".join(pieces))
        assert labels
        assert all(type(key) is int and label.strip() for key, label in labels.items())
