import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from samesight import Classes, Detections, SegmentationMap, Tensors
from samesight.datasets.packing import pack, unpack

KINDS = st.sampled_from(["?", "u1", "<i4", ">i2", "f2", "f4", "f8"])


@given(
    st.dictionaries(st.text(), arrays.arrays(KINDS, arrays.array_shapes(min_dims=0, min_side=0)), max_size=3)
)
def test_tensors_come_back_bit_for_bit(values):
    values = {name: x.T for name, x in values.items()}
    back = unpack(pack(Tensors(values))).arrays
    assert list(back) == list(values)
    for name, x in values.items():
        assert (back[name].dtype, back[name].shape, back[name].tobytes()) == (x.dtype, x.shape, x.tobytes())


@given(st.integers(0, 3), st.sampled_from([4, 5]), st.booleans(), st.data())
def test_detections_come_back_with_their_masks_and_values_that_are_not_finite(count, width, masked, data):
    boxes, scores = (data.draw(arrays.arrays("f8", shape)) for shape in ((count, width), count))
    masks = data.draw(arrays.arrays("?", (count, 5, 4))) if masked else None
    found = Detections(boxes, scores, np.arange(count), masks)
    back = unpack(pack(found))
    np.testing.assert_equal(
        [getattr(back, x) for x in found.__slots__], [getattr(found, x) for x in found.__slots__]
    )


def test_classes_and_maps_come_back():
    assert unpack(pack(Classes([0.1, 0.9]))).probabilities.tolist() == [0.1, 0.9]
    back = unpack(pack(SegmentationMap([[300, -1]], near_ties=0.25)))
    assert (back.classes.tolist(), back.near_ties) == ([[300, -1]], 0.25)
