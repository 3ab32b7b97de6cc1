from samesight import Detections, compare
from samesight.testing.scenes import detect


def test_a_port_that_gives_next_to_nothing_has_not_read_an_empty_image():
    reference = dict(detect(images=24).by_image) | {5: Detections([], [], [])}
    port = {key: Detections([[0, 0, 0, 0]], [0.01], [0]) for key in reference}
    verdict = compare(reference, port)
    assert verdict.status == "different"
    assert "wrong_image" not in [cause.id for cause in verdict.causes]
