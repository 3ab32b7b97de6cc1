import numpy as np
import pytest

from samesight.core.results import ImageInfo
from samesight.tasks.detections.result import Detections
from samesight.tasks.detections.task import DetectionTask

IMAGE, BOX = ImageInfo(640, 480), [100, 100, 200, 300]
RANDOM = np.random.default_rng(0)
HEAP = BOX + RANDOM.normal(0, 5, (300, 4))
CORNERS = np.mgrid[0:620:10, 0:440:15].reshape(2, -1).T
CROWD = np.hstack([CORNERS, CORNERS + np.array([20, 40])])
ANYWHERE = np.sort(RANDOM.uniform(0, 480, (300, 2, 2)), axis=1).reshape(-1, 4)


def found(boxes, scores=0.9):
    return Detections(boxes, np.broadcast_to(scores, len(boxes)), np.zeros(len(boxes)))


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (found([BOX], 416), "scores from 416"),
        (found([BOX, BOX], [-7, 0.9]), "scores from -7"),
        (found([[200, 100, 100, 300]]), "no area"),
        (found([[30.1, 40.2, 30.5, 40.9]]), "a pixel or less"),
        (found([[700, 100, 900, 300]]), "outside the image"),
        (found([[-9000, -9000, 9000, 9000]]), "outside the image"),
        (found(HEAP), "300 confident boxes heaped"),
        (found(ANYWHERE), "300 confident boxes heaped"),
    ],
)
def test_what_a_wrong_decoder_gives_is_implausible(result, words):
    assert words in DetectionTask().implausible(result, IMAGE)


@pytest.mark.parametrize(
    "result",
    [
        found([]),
        found(CROWD),
        found([[0.1, 0.2, 0.5, 0.9]]),
        found([BOX], 93),
        found([BOX, *HEAP], [93] + [6] * 300),
        found([BOX, *ANYWHERE], [0.99] + [0.06] * 300),
        found([BOX, [0] * 4, [0] * 4], [0.9, -1, -1]),
        found([[-50, -50, 100, 100]]),
        found([BOX, [np.nan] * 4], [1.004, np.inf]),
        found([[100 + 3 * n, 100, 200, 2, 0.8] for n in range(120)]),
    ],
)
def test_crowds_percentages_and_padded_lists_are_plausible(result):
    assert [DetectionTask().implausible(result, image) for image in (IMAGE, None)] == ["", ""]


@pytest.mark.parametrize(
    ("scores", "best"), [([], 0), ([0.2, 0.7, np.nan], 0.7), ([6, 93], 0.93), ([500], 1)]
)
def test_confidence_is_the_best_score(scores, best):
    assert DetectionTask().confidence(found([BOX] * len(scores), scores)) == pytest.approx(best)
