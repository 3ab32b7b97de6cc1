import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from samesight.core.scenes import scenes_of

ALIKE = 0.05


def one_by_one(rows):
    firsts, scenes = [], []
    for image, row in enumerate(rows):
        norm = np.linalg.norm
        near = [x for x in firsts[-64:] if norm(rows[x] - row) <= ALIKE * (norm(rows[x]) + norm(row))]
        scenes.append(near[0] if near else image)
        firsts += [] if near else [image]
    return scenes


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.integers(0, 200), st.integers(1, 400))
def test_each_image_belongs_to_the_first_scene_that_it_is_near(seed, images, scenes):
    random = np.random.default_rng(seed)
    # The noise puts many pairs at the limit, and one scene is blank.
    rows = random.normal(size=(scenes, 8))[chosen := random.integers(0, scenes, images)]
    rows = (rows + random.normal(0, 1.4 * ALIKE, rows.shape)) * (chosen > 0)[:, None]
    assert scenes_of(range(images), {}, rows, ALIKE).tolist() == one_by_one(rows)
