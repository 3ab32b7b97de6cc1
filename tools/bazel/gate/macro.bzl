"""`samesight_test`. docs/gate.md shows it in use."""

load("@bazel_skylib//lib:shell.bzl", "shell")
load("@rules_python//python:defs.bzl", "py_binary", "py_test")
load("//tools/bazel:devices.bzl", "device_attributes")
load(":inputs.bzl", "gate_inputs")
load(":packages.bzl", "RUNNERS", "for_settings", "forms_of", "to_load", "to_record", "to_run")

_MAIN = Label(":main.py")
_OWN_DEVICES = {"edgetpu": "edgetpu", "tensorrt": "gpu"}
_PROGRAM = "program"
_NAMING_FILES = ["calibration", "dictionary", "labels", "mean_file", "plan", "priors", "weights"]

def samesight_test(
        name,
        model,
        images,
        runners = None,
        weights = None,
        against = None,
        settings = {},
        against_set = {},
        config = None,
        data = [],
        deps = [],
        recording = None,
        min_score = None,
        precision = None,
        boxes_only = None,
        tags = [],
        max_loss = None,
        **kwargs):
    """Makes a test for each runner, which compares its results with recorded ones, and `NAME.update`.

    Args:
      name: The suite. Its tests are named like `NAME_openvino` and `NAME_torch_fp16_gpu`.
      model: The model's file, "FILE.py:FUNCTION", or a list of its files, such as a Hugging Face folder's. Or a
        program: "predict:FILE.py:FUNCTION", "ultralytics:FILE", or a list of "cmd:COMMAND" and the labels that it needs.
      images: Files or folders.
      runners: Each is RUNNER[:PRECISION][@DEVICE]. DEVICE is by default cpu, or the runner's only one.
        A program has none, or "program@DEVICE".
      weights: The checkpoint of a function, a Detectron2 config or a .prototxt.
      against: A port, in any form that `model` can take. The runners then run it, and not the model.
      settings: By key. For `labels`, `dictionary`, `priors`, `mean_file`, `calibration` and `plan`, text is a label.
      against_set: Settings for the port alone, and its `weights` as a label.
      config: A TOML file of settings.
      data: Other files that the model or `config` reads. A change in one makes the recording stale.
      deps: Other Python libraries. They come before samesight's own on the path.
      recording: Its folder in this package; by default `recordings/NAME`.
      min_score: The score from which a detection counts.
      precision: Whose rounding to accept; by default the runner's.
      boxes_only: Whether to leave masks and keypoints out.
      tags: For the tests, beside their device's.
      max_loss: The percentage of the reference's accuracy that a runner may lose; by default 10.
      **kwargs: For the tests: `size`, `timeout`, `env`, `visibility` and the like.
    """
    model, model_program = _files_and_program(model)
    against, against_program = _files_and_program(against or [])
    runs_program = against_program if against or against_program else model_program
    if runs_program and runners == None:
        runners = [_PROGRAM]
    if type(runners) != "list" or not runners:
        fail('The runners of {} must be a list, such as ["onnxruntime", "tensorrt:fp16"].'.format(name))
    recording = recording or "recordings/" + name
    model, function = (model, "") if model_program else _files_and_function(model)
    against, against_function = (against, "") if against_program else _files_and_function(against)
    values, files = _values_and_files(settings)
    against_values, against_files = _values_and_files(against_set)
    verdict = {"boxes_only": boxes_only, "max_loss": max_loss, "min_score": min_score, "precision": precision}
    visibility = kwargs.get("visibility")
    inputs = name.replace("/", "_") + ".inputs"
    gate_inputs(
        name = inputs,
        model = model,
        function = function,
        model_program = model_program,
        images = _listed(images),
        weights = weights,
        config = config,
        data = data,
        settings = values,
        settings_files = files,
        against = against,
        against_function = against_function,
        against_program = against_program,
        against_set = against_values,
        against_set_files = against_files,
        verdict = json.encode({key: value for key, value in verdict.items() if value != None}),
        recording = recording,
        update = _for_shell("//{}:{}.update".format(native.package_name(), name)),
        testonly = True,
        tags = ["manual"],
        visibility = ["//visibility:private"],
    )

    def program(arguments, packages, files = []):
        packages = packages + for_settings(settings) + for_settings(against_set) + [":runtime"]
        own = [native.package_relative_label(dep) for dep in deps]
        return dict(
            srcs = [_MAIN],
            main = _MAIN,
            args = ["$(rootpath :{})".format(inputs)] + arguments,
            data = [":" + inputs] + files,
            deps = {label: None for label in own + [Label(package) for package in packages]}.keys(),
            legacy_create_init = False,
        )

    forms = [] if model_program else forms_of(model)
    run_forms = [] if runs_program else forms_of(against) if against else forms

    # A quantised port may be all that shows how the model's pixels are scaled.
    shown = to_load([form for form in run_forms if form == ".tflite"])
    py_binary(
        name = name + ".update",
        testonly = True,
        tags = ["manual"],
        visibility = visibility,
        **program(["update"], to_record(forms) + shown)
    )

    # A detector's ONNX export is read by the package that wrote it.
    readers = [package for package in to_load(forms) if package == "//detectors" and ".tflite" not in run_forms]
    recorded = native.glob([recording + "/*"], allow_empty = True)
    tests = []
    for text in runners:
        runner, at, device = _parsed(text, deps, runs_program)
        tests.append("_".join([name] + text.lower().replace("@", ":").split(":")))
        py_test(
            name = tests[-1],
            **(program(
                [runner + (":" + at if at else ""), device],
                # The model runs again, to find a fault in the program's input.
                to_record(forms) if runs_program else to_run(run_forms, runner, at) + readers,
                recorded,
            ) | device_attributes(device, kwargs | {"tags": tags + ["block-network"]}))
        )
    native.test_suite(name = name, tests = tests, tags = [tag for tag in tags if tag == "manual"], visibility = visibility)

def _parsed(text, deps, is_program):
    on, _, device = text.lower().partition("@")
    runner, _, precision = on.partition(":")
    if is_program and on != _PROGRAM:
        fail('runners has {}, but a program runs its own model. Leave it out, or give "program@DEVICE".'.format(repr(text)))

    # Another library may bring a runner.
    if runner not in RUNNERS and not deps and not is_program:
        fail("runners has {}. Choose from {}.".format(repr(text), ", ".join(RUNNERS)))
    if precision not in ["", "fp32", "bf16", "fp16", "int8"]:
        fail("runners has {}. After the colon, give fp32, bf16, fp16 or int8; a device comes after @.".format(repr(text)))

    # It would run on the CPU beside that device, and pass.
    if device in ["edgetpu", "npu"] and runner in RUNNERS and runner != device:
        fail("runners has {}, but {} cannot use that device.".format(repr(text), runner))
    return runner, precision, {"cuda": "gpu"}.get(device, device) or _OWN_DEVICES.get(runner, "cpu")

def _listed(labels):
    return [labels] if type(labels) in ["string", "Label"] else labels

def _files_and_program(side):
    """Its labels, and for a program its name, in which `$(rootpath LABEL)` stands for a file."""
    files = _listed(side)
    prefix, _, rest = str(files[0]).partition(":") if files else ("", "", "")
    if prefix == "cmd":
        return files[1:], files[0]
    if prefix == "ultralytics":
        return [rest] + files[1:], "ultralytics:$(rootpath {})".format(rest)
    if prefix == "predict":
        file, colon, function = rest.partition(".py:")
        if not colon:
            fail('Write {} as "predict:FILE.py:FUNCTION".'.format(repr(files[0])))
        return [file + ".py"] + files[1:], "predict:$(rootpath {}.py):{}".format(file, function)
    return files, ""

def _files_and_function(files):
    file, colon, function = str(files[0]).partition(".py:") if files else ("", "", "")
    return ([file + ".py"] + files[1:], function) if colon else (files, "")

def _values_and_files(settings):
    values, files = {}, {}
    for key, value in settings.items():
        # A list of labels holds the names themselves.
        if key in _NAMING_FILES and (key not in ["dictionary", "labels", "priors"] or type(value) in ["string", "Label"]):
            files |= {label: key for label in _listed(value)}
        else:
            values[key] = {str(id): name for id, name in value.items()} if type(value) == "dict" else value
    return json.encode(values), files

def _for_shell(label):
    return label if "".join([char for char in label.elems() if char not in "/:._-"]).isalnum() else shell.quote(label)
