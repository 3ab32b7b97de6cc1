import os
import signal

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


def test_a_crash_is_an_error_with_its_last_words_and_nothing_is_printed(capfd):
    with Child("the runtime") as child:
        child.call(os.write, 1, b"earlier chatter")
        program = f"import os; os.write(2, b'bad layer'); os.kill(os.getpid(), {int(signal.SIGSEGV)})"
        with pytest.raises(RuntimeError, match=r"^the runtime crashed with SIGSEGV \(bad layer\)$"):
            child.call(exec, program)
        assert not child.alive
    assert capfd.readouterr() == ("", "")
