"""Faults from public reports, in another's program around published YOLOs."""

import json
import os
import runpy
import shlex
import shutil
import sys

import flatbuffers
import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from onnx import numpy_helper
from PIL import Image

import samesight
from samesight.testing.toy_programs import PYTHON

V5, V5_INT8 = "yolov5n/yolov5n-fp16.tflite", "yolov5n/yolov5n-int8.tflite"
POSE, MASKS = "yolo11n-pose/yolo11n-pose_integer_quant.tflite", "yolo11n-seg/yolo11n-seg_int8.tflite"
ROWS = [
    ("", None, None),
    ("pad-black", None, "pad_value"),
    ("pad-blue", None, "pad_value"),
    ("bicubic", None, "resize_filter"),
    ("yuv-range", None, "yuv_range"),
    ("keypoints-letterboxed", POSE, "keypoint_scale"),
    ("uv-swap", None, "uv_swap"),
    ("pad-kept", None, "box_shift"),
    ("no-dequantising", V5_INT8, "output_quantisation"),
    ("top-left", None, "pad_position"),
    ("row-stride", None, "row_stride"),
    ("untransposed", None, "output_layout"),
    ("no-objectness", V5, "objectness_missing"),
    ("nms-corners", None, "nms_box_format"),
    ("batch-next", None, "wrong_image"),
    ("batch-first", None, "image_subset"),
    ("mask-padded", MASKS, "mask_scale"),
    ("mask-uncropped", MASKS, "mask_crop"),
    ("whole-pixels", None, "box_rounding"),
]


@pytest.fixture
def yolov8n(public_data, tmp_path):
    """In float, from the published file whose convolutions quantise their inputs as they run."""
    model = onnx.load(public_data / "zoo/yolov8n/yolov8n_int8.onnx")
    stored = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    makers = {name: node for node in model.graph.node for name in node.output}
    for scaling in (node for node in model.graph.node if node.op_type == "Mul"):
        cast = makers.get(scaling.input[0])
        if cast and cast.op_type == "Cast" and (conv := makers[cast.input[0]]).op_type == "ConvInteger":
            name = conv.input[1].removesuffix("_quantized")
            codes = stored[conv.input[1]].astype(np.float32) - stored[f"{name}_zero_point"]
            model.graph.initializer.append(numpy_helper.from_array(codes * stored[f"{name}_scale"], name))
            scaling.op_type, scaling.input[:] = "Conv", [makers[conv.input[0]].input[0], name]
            scaling.attribute.extend(conv.attribute)
    ends = [[each.name for each in own] for own in (model.graph.input, model.graph.output)]
    pruned = onnx.utils.Extractor(model).extract_model(*ends)
    pruned.metadata_props.extend(model.metadata_props)
    onnx.save(pruned, tmp_path / "yolov8n.onnx")
    return tmp_path / "yolov8n.onnx"


def dequantised(source, path):
    """LiteRT's interpreter misreads this file's int8 filters."""
    content = source.read_bytes()
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    for tensor in (each for each in model.subgraphs[0].tensors if each.type == schema.TensorType.INT8):
        stored, scales = model.buffers[tensor.buffer], tensor.quantization
        codes = np.moveaxis(stored.data.view(np.int8).reshape(tensor.shape), scales.quantizedDimension, -1)
        values = np.moveaxis(codes * scales.scale, -1, scales.quantizedDimension)
        tensor.buffer, tensor.type, tensor.quantization = len(model.buffers), schema.TensorType.FLOAT32, None
        model.buffers.append(schema.BufferT(np.frombuffer(values.astype("<f4").tobytes(), np.uint8)))
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    # Its metadata is a zip file at its end.
    path.write_bytes(builder.Output() + content[content.rindex(b"PK\3\4") :])
    return path


@pytest.fixture
def explain(public_data, yolov8n, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, sys.path)))

    def run(fault, name, is_recorded, count, **options):
        model, port = public_data / "zoo" / name if name else yolov8n, public_data / "field/port.py"
        model = dequantised(model, tmp_path / "masks.tflite") if name == MASKS else model
        (photos := tmp_path / "photos").mkdir(exist_ok=True)
        for path in sorted((public_data / "zoo/photos").glob("*.jpg"))[:count]:
            shutil.copyfile(path, photos / path.name)
        against = f"cmd:{PYTHON} {shlex.join(map(str, [port, model]))} {{images}} {{out}} {fault}"
        if is_recorded:
            against = tmp_path / "port.json"
            runpy.run_path(str(port))["main"](str(model), photos, against, *fault.split())
        return samesight.explain(model, photos, against=against, **options)

    return run


@pytest.mark.manual
@pytest.mark.parametrize("is_recorded", [False, True], ids=["run", "recorded"])
@pytest.mark.parametrize(("fault", "model", "cause"), ROWS, ids=[row[0] or "sound" for row in ROWS])
def test_each_fault_gets_its_cause(explain, fault, model, cause, is_recorded):
    verdict = explain(fault, model, is_recorded, 24)
    expected = ("different", [cause]) if cause else ("same", [])
    assert (verdict.status, [each.id for each in verdict.causes]) == expected, str(verdict)
    if cause == "box_rounding":
        assert explain(fault, model, is_recorded, 24, accept=[cause]).same


def test_black_padding_is_seen_in_a_few_photographs(explain):
    [cause] = explain("pad-black", None, False, 6).causes
    assert cause.text == "The program pads with 0; the model expects 114."


def test_rounding_in_a_few_images_is_no_fault_where_the_model_jumps_at_one_level(public_data, tmp_path):
    model = public_data / "zoo/movenet/movenet_lightning_int8.tflite"
    labels = json.loads((public_data / "zoo/photos.json").read_text())
    names = {image["id"]: image["file_name"] for image in labels["images"]}
    people = [x for x in labels["annotations"] if x["category_id"] == 0 and x["bbox"][3] > 130][:24]
    for folder in ("exact", "rounded"):
        (tmp_path / folder).mkdir()
    for key, person in enumerate(people):
        x, y, width, height = person["bbox"]
        image = Image.open(public_data / "zoo/photos" / names[person["image_id"]]).convert("RGB")
        crop = image.crop((x, y, x + width, y + height)).resize((192, 192))
        crop.save(tmp_path / f"exact/{key}.png")
        crop.point(lambda level, key=key: level - level % 2 * (key % 3 == 0)).save(
            tmp_path / f"rounded/{key}.png"
        )
    samesight.run(model, tmp_path / "rounded", out=tmp_path / "port.json")
    assert samesight.compare(samesight.run(model, tmp_path / "exact"), tmp_path / "port.json").faults
    verdict = samesight.check(model, tmp_path / "exact", against=tmp_path / "port.json")
    assert (verdict.status, "by one level" in str(verdict)) == ("could not tell", True)
