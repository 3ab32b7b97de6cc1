import os
import signal
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from samesight.base.child import Child
from samesight.base.errors import SamesightError, require


@pytest.fixture(scope="module")
def child():
    with Child("the runtime") as child:
        yield child


@given(
    st.lists(
        arrays(st.sampled_from(["f4", "f2", "i8", "u1", "?"]), array_shapes(min_dims=0, min_side=0)),
        max_size=4,
    ),
    st.booleans(),
)
def test_arrays_come_back_whole_and_stay_so(child, values, turned):
    values = [array.T if turned else array for array in values]
    answer = child.call(list, values)
    child.call(np.full, 1000, 7)
    assert [(x.dtype, x.shape, x.tobytes()) for x in answer] == [
        (x.dtype, x.shape, x.tobytes()) for x in values
    ]


def test_errors_come_back_and_it_goes_on(child):
    with pytest.raises(RuntimeError, match="invalid literal"):
        child.call(int, "x")
    with pytest.raises(SamesightError, match="cannot import absent"):
        child.call(require, "absent", "all")
    assert child.call(os.getpid) != os.getpid()


@pytest.mark.posix
def test_a_crash_is_an_error_with_its_last_words_and_nothing_is_printed(capfd):
    with Child("the runtime") as child:
        child.call(os.write, 1, b"earlier chatter")
        program = f"import os; os.write(2, b'bad layer'); os.kill(os.getpid(), {int(signal.SIGSEGV)})"
        with pytest.raises(RuntimeError, match=r"^the runtime crashed with SIGSEGV \(bad layer\)$"):
            child.call(exec, program)
        assert not child.alive
    assert capfd.readouterr() == ("", "")


def test_a_view_of_an_answer_outlasts_later_calls_and_the_process():
    with Child("the runtime") as child:
        corner = child.call(np.full, (100, 100), 1.0)[:2].T
        later = [child.call(np.full, (100, 100), value)[0] for value in (2.0, 3.0)]
    assert [set(values.ravel()) for values in (corner, *later)] == [{1}, {2}, {3}]


def test_a_call_that_hangs_is_an_error():
    with Child("the runtime") as child, pytest.raises(RuntimeError, match="the runtime hung"):
        child.call(time.sleep, 99, patience_s=0.5)
