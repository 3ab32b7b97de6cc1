import numpy as np
import pytest

from samesight.decoders.choice import decode, raw
from samesight.decoders.class_scores import CLASSES
from samesight.decoders.embeddings import EMBEDDING
from samesight.inputs.geometry import place
from samesight.inputs.settings import Settings, Size

PLACEMENT = place(Size(224, 224), Settings())


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def unit(values):
    return values / np.linalg.norm(values)


@pytest.mark.parametrize(
    "outputs",
    [
        {"last_hidden_state": noise(1, 257, 384), "pooler_output": noise(1, 384)},
        {"last_hidden_state": noise(1, 197, 768)},
        {"image_embeds": noise(1, 100)},
        {"Embedding": noise(1, 16)},
        {"features": noise(1, 1000, 1, 1)},
        {"fc1": noise(1, 512)},
        {"683": unit(noise(1, 100))},
        {"output": noise(1, 2048).clip(0)},
        {"output": (noise(1, 1280) ** 3).clip(-0.3)},
    ],
)
def test_a_name_or_the_values_show_an_embedding(outputs):
    assert EMBEDDING.recognises(outputs, PLACEMENT, Settings())
    assert not CLASSES.recognises(outputs, PLACEMENT, Settings())


@pytest.mark.parametrize(
    "outputs",
    [
        {"output": noise(1, 1000)},
        {"logits": noise(1, 512)},
        {"output": noise(1, 128) + 9 * (np.arange(128) == 5)},
        {"output": noise(1, 1024) - 7},
        {"output": np.full((1, 512), 1 / 512)},
        {"fc1": noise(1, 212)},
        {"features": noise(1, 2048, 7, 7)},
        {"logits": noise(1, 10), "embedding": noise(1, 128)},
        {"output": noise(1, 197, 768)},
    ],
)
def test_other_outputs_are_no_embedding(outputs):
    assert not EMBEDDING.recognises(outputs, PLACEMENT, Settings())


def test_labels_make_it_a_classifier():
    settings = Settings(labels=dict.fromkeys(range(128), "bird"))
    assert not EMBEDDING.recognises({"y": noise(1, 128)}, PLACEMENT, settings)
    assert CLASSES.recognises({"y": noise(1, 128)}, PLACEMENT, settings)


def test_the_most_finished_output_is_read_and_a_pooling_is_named():
    tokens, planes, vector = noise(1, 5, 8), noise(1, 8, 3, 3), noise(1, 4)
    for outputs, expected, pooling in [
        ({"last_hidden_state": tokens, "pooler_output": -vector, "image_embeds": vector}, vector[0], ""),
        ({"last_hidden_state": tokens, "pooler_output": vector}, vector[0], ""),
        ({"last_hidden_state": tokens}, tokens[0, 0], "the first token of last_hidden_state"),
        ({"y": planes}, planes[0].mean((1, 2)), "the mean of y over its height and width"),
    ]:
        found = decode("embedding", outputs, PLACEMENT, Settings())
        np.testing.assert_allclose(found.vector, expected, atol=1e-6)
        assert found.pooling == pooling


def test_what_is_not_read_is_still_a_raw_output():
    tokens, vector = noise(1, 5, 8), noise(1, 8)
    kept = raw("embedding", {"last_hidden_state": tokens, "pooler_output": 7 * vector})
    np.testing.assert_array_equal(kept["last_hidden_state"], tokens)
    np.testing.assert_allclose(kept["pooler_output"], unit(vector[0]), atol=1e-6)
