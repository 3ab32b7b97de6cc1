"""The packages that each form of model and each runner needs."""

_TORCH = ["@pypi//torch"]
_IMPORTER = ["//trt"]
_ENGINE = ["//trt:tensorrt_rtx"]
_DETECTORS = ["//detectors"]
_MNN = ["@pypi//flatbuffers", "@pypi//mnn"]

# By the end of a file's name: what loads it, and its reference's runner.
_FORMS = {
    ".engine": (_ENGINE, None),
    ".mnn": (_MNN, "mnn"),
    ".onnx": (["@pypi//onnx"], "onnxruntime"),
    ".param": ([], "ncnn"),
    ".plan": (_ENGINE, None),
    ".prototxt": (_IMPORTER, "onnxruntime"),
    ".pte": (["@pypi//flatbuffers"], "executorch"),
    ".py": (_TORCH + ["@pypi//safetensors"], "torch"),
    ".rcnn": (_DETECTORS, "torch"),
    ".tflite": (["//edgetpu"], "litert"),
    ".trt": (_ENGINE, None),
    ".uff": (_IMPORTER, "onnxruntime"),
    ".xml": (["@pypi//openvino"], "openvino"),
    ".yaml": (_DETECTORS, "torch"),
    ".yml": (_DETECTORS, "torch"),
    "config.json": (_TORCH + ["@pypi//timm", "@pypi//torchvision", "@pypi//transformers"], "torch"),
}
_RUNNERS = {
    "compiled": ["//tools/samesight:cpu_engine"],
    "edgetpu": ["//edgetpu"],
    "executorch": _TORCH + ["@pypi//executorch"],
    "litert": ["//edgetpu"],
    "mnn": _MNN,
    "ncnn": ["@pypi//ncnn", "@pypi//pnnx"],
    "onnxruntime": ["@pypi//onnx_ir", "@pypi//onnxruntime"],
    "openvino": ["@pypi//openvino"],
    "tensorrt": _ENGINE,
    "torch": _TORCH,
}
RUNNERS = _RUNNERS.keys()

def main_file(names):
    """Picks the model among the names of its files.

    Args:
      names: Labels or paths.

    Returns:
      A Hugging Face folder's config.json, or else the first that names a model, or else None.
    """
    models = [name for name in names if _form(name)]

    # In an exporter's folder, the metadata and the sample script are no model.
    exports = [name for name in models if _form(name) in [".param", ".pte", ".xml"]]
    if exports and any([name.endswith("metadata.yaml") for name in names]):
        return exports[0]
    folders = [name for name in models if _form(name) == "config.json"]
    return sorted(folders, key = len)[0] if folders else (models + [None])[0]

def _form(name):
    file = name.lower().rpartition("/")[2].rpartition(":")[2]
    suffix = "." + file.rpartition(".")[2] if "." in file else None
    return file if file == "config.json" else suffix if suffix in _FORMS else None

def forms_of(labels):
    """The forms that a model may have: one if a label shows it, and else all that can be a reference."""
    main = main_file([str(label) for label in labels])
    return [_form(main)] if main else [form for form, (_, runner) in _FORMS.items() if runner]

def to_load(forms):
    return [package for form in forms for package in _FORMS[form][0]]

def to_record(forms):
    return to_load(forms) + [package for form in forms for package in _RUNNERS.get(_FORMS[form][1], [])]

def to_run(forms, runner, precision):
    """Lists what a test imports.

    Args:
      forms: Those that its model or port may have.
      runner: Its name.
      precision: Its precision, or "".

    Returns:
      Labels as text, from this module's point of view.
    """
    packages = to_load(forms) + _RUNNERS.get(runner, [])
    exports = runner in ["compiled", "mnn", "ncnn", "onnxruntime", "openvino", "tensorrt"] and "torch" in [_FORMS[form][1] for form in forms]
    packages += _TORCH + ["@pypi//setuptools"] if runner == "compiled" and exports else []
    lowers = (runner == "onnxruntime" and precision not in ["", "fp32"]) or (runner == "openvino" and precision == "int8")
    return packages + (["@pypi//onnxscript"] if exports or lowers else []) + (_RUNNERS["onnxruntime"] if lowers and runner == "openvino" else [])

def for_settings(settings):
    """Lists what the settings need beyond the model's form.

    Args:
      settings: By key.

    Returns:
      Labels as text.
    """
    rotated = ["//npu_ops/kernels:arrays"] if settings.get("decoder") == "yolo-obb" else []
    return rotated + (_IMPORTER if settings.get("mean_file") or settings.get("plan") else [])
