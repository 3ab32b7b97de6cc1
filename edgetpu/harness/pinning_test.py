import numpy as np
import pytest

from edgetpu.basic.basic_engine import BasicEngine
from edgetpu.fixtures.building import Network
from edgetpu.harness.formats import load


@pytest.mark.parametrize("coded", [(), ("int8", (1 / 64, -3))])
def test_a_copy_ignores_what_it_is_fed(saved, coded):
    net, shape = Network(), [1, 2, 2, 3]
    pixels = net.input(shape, *coded, name="pixels")
    model = net.finish(net.apply("ADD", [pixels, pixels], net.tensor(shape, *coded, name="doubled")))
    graph = load(str(saved(model, "model.tflite")), None).graph
    values = np.arange(12, dtype=np.float32).reshape(shape) / 16
    for contents, expected in (
        (graph.with_input(values), 2 * values),
        (graph.with_outputs({"doubled": -values}), -values),
    ):
        with BasicEngine(saved(contents, "copy.tflite")) as engine:
            assert engine.run({"pixels": np.ones(shape, np.float32)})[0] == pytest.approx(expected)
