import numpy as np

from samesight.decoders.choice import decode
from samesight.inputs.geometry import place
from samesight.inputs.settings import Settings, Size

BOXES = np.array([[[0.5, 0.5, 0.2, 0.4], [0.25, 0.5, 0.5, 1], [0.5, 0.5, 1, 1]]])


def read(decoder, logits, **settings):
    settings = Settings(size=Size(32, 32), resize="stretch", **settings)
    outputs = {"pred_boxes": BOXES, "logits": logits[None], "last_hidden_state": np.zeros((1, 3, 8))}
    return decode(decoder, outputs, place(Size(200, 100), settings), settings)


def test_a_softmax_leaves_out_its_last_class():
    found = read("detr", np.log([[0.1, 0.3, 0.6], [0.8, 0.1, 0.1], [0.02, 0.02, 0.96]]))
    np.testing.assert_allclose(found.boxes, [[0, 0, 100, 100], [80, 30, 120, 70]])
    np.testing.assert_allclose(found.scores, [0.8, 0.3])
    assert found.classes.tolist() == [0, 1]


def test_a_sigmoid_keeps_the_best_pairs_of_query_and_class():
    scores = np.array([[0.6, 0.01, 0.9], [0.01, 0.7, 0.01], [0.2, 0.01, 0.01]])
    found = read("detr-sigmoid", np.log(scores / (1 - scores)), max_detections=3)
    np.testing.assert_allclose(found.boxes, [[80, 30, 120, 70], [0, 0, 100, 100], [80, 30, 120, 70]])
    np.testing.assert_allclose(found.scores, [0.9, 0.7, 0.6])
    assert found.classes.tolist() == [2, 1, 0]
