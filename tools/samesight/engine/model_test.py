import gc
import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

from samesight.base.errors import SamesightError
from samesight.engine import chains
from samesight.engine.model import CompiledModel
from samesight.testing.engine_checks import assert_computes
from samesight.testing.onnx_sketch import Sketch


def grown(sketch, choose, maps):
    """One more piece of a network, on any of the maps so far. It may have several results."""
    x = choose.choice(maps[-4:])
    shape, axis = sketch.shape(x), choose.randrange(4)
    channels, length = shape[1], shape[axis]
    like = [name for name in maps if sketch.shape(name) == shape]
    beside = [
        name for name in maps if np.array_equal(*(np.delete(s, axis) for s in (sketch.shape(name), shape)))
    ]
    cut = choose.randint(1, max(1, length - 1))
    pieces = [
        lambda: sketch.conv(x, choose.choice([channels, 8, 19]), choose.choice([(1, 1), (3, 3)])),
        lambda: sketch.conv(x, channels, group=channels, strides=[choose.choice([1, 1, 2])] * 2),
        lambda: sketch.conv(
            sketch("Relu", sketch.conv(x, 20, (1, 1))), 20, choose.choice([(3, 3), (5, 5)]), 20
        ),
        lambda: sketch.conv(sketch("Relu", sketch.conv(x, channels, group=channels)), channels, (1, 1)),
        lambda: sketch(choose.choice(["Relu", "Tanh", "Identity", "Dropout", "Abs", "Softsign"]), x),
        lambda: sketch("Mul", x, sketch("Sigmoid", choose.choice(like))),
        lambda: sketch(choose.choice(["Add", "Add", "Sub", "Max"]), x, choose.choice(like)),
        lambda: sketch(
            choose.choice(["Add", "Mul"]), x, sketch.normal(*choose.choice([(), (channels, 1, 1)]))
        ),
        lambda: sketch("Concat", *choose.choices(beside, k=choose.randint(1, 3)), axis=axis),
        lambda: sketch("Concat", *beside[-3:], axis=axis - 4),
        lambda: sketch("Split", x, [cut, length - cut], axis=axis, outputs=2) if length > 1 else x,
        lambda: sketch("Slice", x, [cut - 1], [2**62], [axis], [choose.choice([1, 2])]),
        lambda: sketch("Slice", x, [-1], [-(2**62)], [axis], [-1]),
        lambda: sketch("Transpose", x, perm=choose.sample(range(4), 4)),
        lambda: sketch("Reshape", x, choose.sample(shape, 4)),
        lambda: sketch("Reshape", sketch("Flatten", x, axis=axis), sketch("Shape", x)),
        lambda: sketch("Unsqueeze", sketch("Gather", x, np.int64(-cut), axis=axis), [axis]),
        lambda: sketch("Mul", x, sketch("ReduceMean", x, [2, 3])),
        lambda: sketch("Expand", sketch("ReduceMean", x, [axis]), list(shape)),
        lambda: sketch("MatMul", x, sketch.normal(shape[-1], shape[-1], scale=shape[-1] ** -0.5)),
        lambda: sketch("Softmax", x, axis=axis),
        lambda: sketch("Pad", x, [0, 0, 1, 0, 0, 0, 1, 2]),
    ]
    result = choose.choice(pieces[:4] + pieces)()
    return [name for name in np.atleast_1d(result).tolist() if sketch.values[name].size < 10**5]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SAMESIGHT_RANDOM_NETWORKS", 60))))
def test_a_random_network(seed, monkeypatch):
    # So that its small maps are passed along chains too.
    monkeypatch.setattr(chains, "SMALL_MAP", seed % 2 * chains.SMALL_MAP)
    monkeypatch.setattr(chains, "MOST_REPEATED", 10)
    choose = random.Random(seed)
    sketch, maps = (
        Sketch((choose.choice([1, 1, 2]), 3, choose.randint(2, 20), choose.randint(2, 20)), seed),
        ["x"],
    )
    for _ in range(choose.randint(3, 25)):
        maps += grown(sketch, choose, maps)
    outputs = dict.fromkeys([maps[-1], *choose.choices(maps, k=choose.randint(0, 3))])
    assert_computes(sketch, *outputs, lacking=None, tolerance=1e-4)


@pytest.mark.parametrize("seed", range(25))
def test_a_chain_of_layers_on_wide_maps(seed, monkeypatch, tmp_path):
    monkeypatch.setattr(chains, "SMALL_MAP", 0)
    monkeypatch.setattr(chains, "MOST_REPEATED", 10)
    choose = random.Random(seed)
    sketch = Sketch((choose.randint(1, 2), 3, choose.randint(60, 130), choose.randint(60, 200)), seed)
    x = sketch.conv("x", choose.choice([9, 24]))
    for _ in range(choose.randint(1, 3)):
        size, channels = [choose.choice([1, 2, 5]), 3], sketch.shape(x)[1]
        window = {"strides": [choose.randint(1, 2), 1], "pads": [choose.randrange(size[0]), 1, 0, 1]}
        spread = {
            "dilations": [choose.randint(1, 2), 1],
            "pads": [choose.randint(0, 6), 1, choose.randint(0, 6), 0],
        }
        layer = choose.choice(["MaxPool", "AveragePool", 1, channels, channels])
        if isinstance(layer, str):
            x = sketch(layer, x, kernel_shape=size, **window)
        else:
            x = sketch("HardSwish", sketch.conv(x, channels, size, layer, **window | spread))
    assert_computes(sketch, x)
    [step] = CompiledModel(sketch.save(tmp_path / "m.onnx", [x]), 2).prepare({"x": sketch.values["x"]}).steps
    assert step.operations[0].feeds_next


def test_splits_and_concatenations_move_nothing():
    sketch = Sketch((1, 3, 8, 8))
    halves = sketch("Split", sketch.conv("x", 16, (1, 1)), [8, 8], axis=1, outputs=2)
    joined = sketch("Concat", *halves, sketch.conv(halves[1], 8, (1, 1)), axis=1)
    result = sketch("Transpose", sketch.conv(joined, 4, (1, 1)), perm=[0, 2, 3, 1])
    assert assert_computes(sketch, result) == ["DIRECT"] * 3 + ["COPY"]


def test_shuffled_channels_stay_last():
    sketch = Sketch((1, 3, 9, 11))
    groups = sketch(
        "Transpose", sketch("Reshape", sketch.conv("x", 22), [1, 2, 11, 9, 11]), perm=[0, 2, 1, 3, 4]
    )
    result = sketch.conv(sketch("Reshape", groups, [1, 22, 9, 11]), 4, (1, 1))
    assert assert_computes(sketch, result) == ["DIRECT", "COPY", "COPY", "DIRECT", "COPY"]


def test_shapes_that_depend_on_the_values_and_branches():
    sketch = Sketch((1, 3, 8, 8))
    scores = sketch("Flatten", sketch.conv("x", 4))
    found = sketch("Cast", sketch("NonZero", sketch("Greater", scores, 0.5)), to=onnx.TensorProto.FLOAT)
    doubled = sketch("Mul", found, 2)

    def branch(op):
        result = onnx.helper.make_tensor_value_info(op, onnx.TensorProto.FLOAT, None)
        return onnx.helper.make_graph([onnx.helper.make_node(op, [scores], [op])], op, [], [result])

    holds = sketch("Greater", sketch("ReduceMax", scores), 0)
    sketch.nodes.append(
        onnx.helper.make_node("If", [holds], ["y"], then_branch=branch("Neg"), else_branch=branch("Abs"))
    )
    sketch.values["y"] = -sketch.values[scores]
    assert "DIRECT" in assert_computes(sketch, doubled, "y", lacking=None)


@pytest.fixture
def free(tmp_path):
    sketch = Sketch((1, 3, 9, 9))
    features = sketch("Relu", sketch.conv(sketch.conv("x", 32), 32, strides=[2, 2]))
    resized = sketch(
        "Resize", features, "", "", sketch("Concat", [1, 32], sketch("Shape", "x", start=2), axis=0)
    )
    return sketch.save(tmp_path / "model.onnx", [sketch.conv(resized, 32)], free=(2, 3))


def image(side, seed=0):
    return {"x": np.random.default_rng(seed).normal(size=(1, 3, side, side + 1)).astype(np.float32)}


def weights_of(executable):
    views = [each.other for step in executable.steps for each in step.operations if each.bias]
    return [view.buffer.array for view in views]


def test_each_size_is_compiled_and_all_share_the_weights(free):
    model, session = CompiledModel(free, 2), onnxruntime.InferenceSession(free)
    for side in (1, 30, 7, 31):
        np.testing.assert_allclose(*model(image(side)).values(), *session.run(None, image(side)), atol=1e-4)
    first, second = (weights_of(model.prepare(image(side))) for side in (30, 31))
    assert len(first) == 3
    assert list(map(id, first)) == list(map(id, second))


def test_weights_of_two_versions_of_a_file_are_never_mixed(free):
    model = CompiledModel(free, 1)
    model(image(1))
    os.utime(free, ns=(0, 0))
    with pytest.raises(SamesightError, match="has changed since it was loaded"):
        model(image(40))


def test_streams_and_threads_change_no_bit(free):
    images = [image(20 + seed % 3, seed) for seed in range(24)]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(CompiledModel(free, 6, streams=3), images))
    gc.collect()
    np.testing.assert_equal(together, list(map(CompiledModel(free, 1), images)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_it_runs_after_a_fork_though_its_threads_are_gone(free):
    model = CompiledModel(free, 3)
    [before] = model(image(20)).values()
    if not (child := os.fork()):
        os._exit(int(not np.array_equal(before, *model(image(20)).values())))
    assert os.waitpid(child, 0)[1] == 0


def test_a_nan_is_not_lost(tmp_path):
    sketch = Sketch((1, 8, 4, 4))
    result = sketch("GlobalMaxPool", sketch("HardSwish", sketch("Relu", sketch.conv("x", 8, (1, 1)))))
    sketch.values["x"][0, 0, 1, 1] = np.nan
    model = CompiledModel(sketch.save(tmp_path / "model.onnx", [result]), 1)
    assert np.isnan(model({"x": sketch.values["x"]})[result]).all()


def test_an_input_of_another_size_is_refused(tmp_path):
    sketch = Sketch((1, 3, 8, 9))
    model = CompiledModel(sketch.save(tmp_path / "model.onnx", [sketch.conv("x", 4)]), 1)
    with pytest.raises(ValueError, match=r"has the shape \[1, 3, 8, 9\], and got \[1, 3, 9, 10\]"):
        model(image(9))


@pytest.mark.parametrize(
    ("name", "shape"), [("constant0", (4, 9, 3, 3)), ("constant0", (4, 3, 3)), ("constant1", (2,))]
)
def test_weights_of_a_wrong_shape_never_reach_the_kernels(tmp_path, name, shape):
    sketch = Sketch((1, 3, 8, 9))
    result = sketch.conv("x", 4)
    sketch.constants[name] = sketch.normal(*shape)
    model = CompiledModel(sketch.save(tmp_path / "model.onnx", [result]), 1)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        model(image(8))
