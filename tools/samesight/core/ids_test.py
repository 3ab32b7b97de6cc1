from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samesight.base.errors import SamesightError
from samesight.core.ids import ids_of_files, image_ids


@pytest.mark.parametrize(
    "name",
    [123, 123.0, "123", " 000123", "000123.JPG", "val/000123.jpg", "./val/000123.jpg", r"C:\val\123.png"],
)
def test_spellings_of_one_id(name):
    assert image_ids([name]) == [123]


def test_accents_match_between_macos_and_linux():
    assert image_ids(["cafe\u0301.png"]) == image_ids(["café"]) == ["café"]


def test_paths_and_arrays_are_ids():
    assert image_ids([Path("val/cat.png"), np.int64(4), np.array(5)]) == ["cat", 4, 5]


@pytest.mark.parametrize("name", ["cat", "frame.0001", "-1", "²", "9" * 101])
def test_other_text_is_kept(name):
    assert image_ids([name]) == [name]


def test_namesakes_get_the_same_ids_on_another_machine():
    here = ids_of_files(["/data/left/1.png", "/data/right/1.png", "/data/2.png"])
    there = image_ids([r"D:\left\1.png", r"D:\right\1.png", r"D:\2.png"])
    assert list(here.values()) == there == ["*/left/1.png", "*/right/1.png", 2]


PATHS = st.from_regex(r"/[ab]/(a/)?(0?1|a|a\.png| a)\.(png|jpg)", fullmatch=True)


@given(st.lists(PATHS, unique=True, min_size=1, max_size=6), st.data())
def test_files_get_distinct_ids_that_reading_back_keeps(paths, data):
    ids = list(ids_of_files(paths).values())
    assert len(set(ids)) == len(paths)
    # A list of results lacks the images in which nothing was found.
    stored = data.draw(st.lists(st.sampled_from(ids)))
    assert image_ids(stored) == stored


@pytest.mark.parametrize("name", [None, True, 1.5, float("nan"), [1], "x" * 4097], ids=lambda x: repr(x)[:9])
def test_other_values_are_refused(name):
    with pytest.raises(SamesightError, match="is no image id"):
        image_ids([name])
