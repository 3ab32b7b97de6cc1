"""The rule that hands a test its files and settings as JSON, in which no name needs quoting."""

load(":packages.bzl", "main_file")

def _model(ctx, attribute, function):
    files = getattr(ctx.files, attribute)
    paths = [file.short_path for file in files]
    program = getattr(ctx.attr, attribute + "_program")
    if program:
        return ctx.expand_location(program, getattr(ctx.attr, attribute)), paths
    main = main_file(paths) or (paths[0] if len(paths) == 1 else None)
    if not main:
        fail("{} holds no model, and no config.json of a Hugging Face folder: {}".format(attribute, paths))
    if main.rpartition("/")[2] == "config.json":
        folder = main.rpartition("/")[0]
        if not folder:
            fail("Put the files of a Hugging Face model in a folder of their own.")
        return folder, [path for path in paths if not path.startswith(folder + "/")]
    if main.endswith(".py") and not function:
        fail('Name the function that builds the model, as in {} = "{}:build".'.format(attribute, main.rpartition("/")[2]))
    return main + (":" + function if function else ""), [path for path in paths if path != main]

def _settings(text, files):
    named = {}
    for target, key in files.items():
        named.setdefault(key, []).extend([file.short_path for file in target.files.to_list()])
    return json.decode(text) | {key: paths[0] if len(paths) == 1 else paths for key, paths in named.items()}

def _path(file):
    return file.short_path if file else None

def _gate_inputs_impl(ctx):
    if not ctx.files.images:
        fail("images holds no file. Check its glob.")
    model, companions = _model(ctx, "model", ctx.attr.function)
    description = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(description, json.encode({
        "against": _model(ctx, "against", ctx.attr.against_function)[0] if ctx.attr.against or ctx.attr.against_program else None,
        "against_set": _settings(ctx.attr.against_set, ctx.attr.against_set_files),
        "config": _path(ctx.file.config),
        "data": companions + [file.short_path for file in ctx.files.data],
        "images": [file.short_path for file in ctx.files.images],
        "model": model,
        "package": ctx.label.package,
        "recording": ctx.attr.recording,
        "settings": _settings(ctx.attr.settings, ctx.attr.settings_files),
        "update": ctx.attr.update,
        "verdict": json.decode(ctx.attr.verdict),
        "weights": _path(ctx.file.weights),
    }))
    files = [file for attribute in _FILES for file in getattr(ctx.files, attribute)]

    # A program's binary brings its libraries and its data.
    needed = [target[DefaultInfo].default_runfiles for target in ctx.attr.model + ctx.attr.against]
    runfiles = ctx.runfiles([description] + files).merge_all([each for each in needed if each])
    return [DefaultInfo(files = depset([description]), runfiles = runfiles)]

_FILES = {
    "against": attr.label_list(allow_files = True),
    "against_set_files": attr.label_keyed_string_dict(allow_files = True),
    "config": attr.label(allow_single_file = True),
    "data": attr.label_list(allow_files = True),
    "images": attr.label_list(allow_files = True),
    "model": attr.label_list(allow_files = True),
    "settings_files": attr.label_keyed_string_dict(allow_files = True),
    "weights": attr.label(allow_single_file = True),
}

gate_inputs = rule(
    implementation = _gate_inputs_impl,
    attrs = _FILES | {
        "against_function": attr.string(),
        "against_program": attr.string(),
        "against_set": attr.string(doc = "JSON."),
        "function": attr.string(),
        "model_program": attr.string(),
        "recording": attr.string(),
        "settings": attr.string(doc = "JSON."),
        "update": attr.string(),
        "verdict": attr.string(doc = "JSON."),
    },
)
