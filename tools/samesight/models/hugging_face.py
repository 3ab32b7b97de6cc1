"""Models from the Hugging Face Hub, or from a folder that `save_pretrained` wrote."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from samesight.base.errors import SamesightError, explained, require
from samesight.base.files import StrPath
from samesight.inputs.config import overridden
from samesight.inputs.preprocess import preprocess
from samesight.inputs.settings import Settings, parse_settings
from samesight.models.types import Source, TorchGraph

# These have a "no object" class and a softmax. Later detectors score each class on its own.
_SOFTMAX_DETECTORS = ("detr", "table-transformer", "yolos")
# From this size on, ConvNeXt's processor stretches the image in place of cropping it.
_CONVNEXT_STRETCHES_FROM = 384
_YOLOS_PATCH = 16
_ENCODERS = ("Model", "ForMaskedImageModeling")
_CLIP_TOWER = "CLIPVisionModelWithProjection"


def load(name: str, weights: StrPath | None) -> Source:
    if weights:
        raise SamesightError(f"{name} brings its own weights. Leave out --weights.")
    if Path(name).is_dir() and not Path(name, "config.json").is_file():
        raise SamesightError(
            f"{name} has no config.json. Name a model's folder, and put MODEL before IMAGES."
        )
    torch, transformers = require("torch", "huggingface"), require("transformers", "huggingface")
    from samesight.models.flat_outputs import FlatOutputs

    with explained(f"cannot load {name} from Hugging Face", "Check the id or folder."), quietly(transformers):
        _refuse_own_code(name, transformers)
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if config.model_type == "timm_wrapper" and config.model_args:
            # timm saves it there too, and transformers would then pass it twice.
            config.model_args.pop("num_classes", None)
        config = _image_tower(config)
        auto_class, decoder, outputs = _task(config)
        module, loading = getattr(transformers, auto_class).from_pretrained(
            name,
            config=config,
            dtype=torch.float32,
            trust_remote_code=False,
            weights_only=True,
            output_loading_info=True,
        )
        missing = sorted(loading["missing_keys"])
        if decoder == "embedding" and missing and all(key.startswith("pooler.") for key in missing):
            # Many checkpoints have no pooler, and transformers gives them a random one.
            outputs, missing = ("last_hidden_state",), []
        if missing and decoder != "tensors":
            raise SamesightError(
                f"{name} lacks {len(missing)} weights, such as {missing[0]}. Save the whole model."
            )
        settings, notes = _preprocessing(name, config, transformers)
    settings |= {"decoder": decoder, "labels": dict(config.id2label or {}) if "logits" in outputs else {}}
    versions = [
        found.version for library in ("transformers", "timm") for found in distributions(name=library)
    ]
    identity = f"{type(module).__name__} {versions} {module.config.to_json_string()}"
    return Source(
        TorchGraph(FlatOutputs(module, outputs).eval(), identity, channels_last=True),
        settings,
        notes=notes,
        files=[*Path(name).glob("*.safetensors"), *Path(name).glob("*.bin")],
    )


@contextmanager
def quietly(transformers: Any) -> Iterator[None]:
    """Its report on unused weights would bury the verdict. Missing ones are an error here."""
    level = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    # The bar for loading weights; a download's bar is the Hub's own, and stays.
    hook = transformers.logging.set_tqdm_hook(
        lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True})
    )
    try:
        yield
    finally:
        transformers.logging.set_tqdm_hook(hook)
        transformers.logging.set_verbosity(level)


def _refuse_own_code(name: str, transformers: Any) -> None:
    stated, _ = transformers.PretrainedConfig.get_config_dict(name)
    if "auto_map" in stated and stated.get("model_type") not in transformers.CONFIG_MAPPING:
        raise SamesightError(
            f"{name} brings code of its own, which is never run. If you trust it, load it in a module:function."
        )


def _image_tower(config: Any) -> Any:
    """A model of images and text is run on images alone."""
    if config.model_type not in ("clip", "siglip"):
        return config
    tower = config.vision_config
    if config.model_type == "clip":
        tower.architectures, tower.projection_dim = [_CLIP_TOWER], config.projection_dim
    return tower


def _task(config: Any) -> tuple[str, str, tuple[str, ...]]:
    """The auto class, the decoder and the outputs that it reads."""
    architecture = (config.architectures or [""])[0]
    if architecture.endswith("ForObjectDetection"):
        decoder = "detr" if config.model_type in _SOFTMAX_DETECTORS else "detr-sigmoid"
        return "AutoModelForObjectDetection", decoder, ("logits", "pred_boxes")
    if "ForImageClassification" in architecture or (
        config.model_type == "timm_wrapper" and config.num_labels
    ):
        return "AutoModelForImageClassification", "classes", ("logits",)
    if architecture.endswith("ForSemanticSegmentation"):
        return "AutoModelForSemanticSegmentation", "segmentation", ("logits",)
    if architecture.endswith("ForDepthEstimation"):
        return "AutoModelForDepthEstimation", "depth", ("predicted_depth",)
    if architecture.endswith("ForImageSuperResolution"):
        return architecture, "image", ("reconstruction",)
    if architecture == _CLIP_TOWER:
        return architecture, "embedding", ("image_embeds",)
    is_encoder = not config.is_encoder_decoder and (not architecture or architecture.endswith(_ENCODERS))
    return "AutoModel", "embedding" if is_encoder or config.model_type == "timm_wrapper" else "tensors", ()


def _preprocessing(name: str, config: Any, transformers: Any) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The model's processor as settings, so that flags can change them and a converted file can share them."""
    in_config = config.model_type == "timm_wrapper"
    if Path(name).is_dir() and not in_config and not any(Path(name).glob("*processor_config.json")):
        return {}, (
            f"{name} has no preprocessor_config.json, so its preprocessing is from flags and defaults.",
        )
    processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    settings = (
        _of_timm(processor.data_config) if hasattr(processor, "data_config") else _of_processor(processor)
    )
    if _reproduces(processor, overridden(Settings(), parse_settings(settings, name))):
        return settings, ()
    note = f"{type(processor).__name__} does more than the settings can say, so inputs differ a little from its own."
    return settings, (note,)


def _of_timm(data: dict[str, Any]) -> dict[str, Any]:
    _, height, width = data["input_size"]
    fitting: dict[str, dict[str, Any]] = {
        "squash": {"resize": "stretch", "rounding": "nearest"},
        "border": {"resize": "letterbox", "pad_value": [round(255 * mean) for mean in data["mean"]]},
    }
    return {
        "size": f"{width}x{height}",
        **fitting.get(data.get("crop_mode", ""), {"resize": "crop"}),
        "crop_fraction": min(data["crop_pct"], 1),
        "filter": data["interpolation"],
        "channels": "rgb",
        "mean": data["mean"],
        "std": data["std"],
    }


def _of_processor(processor: Any) -> dict[str, Any]:
    def says(key: str) -> Any:
        return getattr(processor, key, None)

    settings: dict[str, Any] = {"scale": 1 / processor.rescale_factor if says("do_rescale") else 1}
    if says("do_normalize"):
        settings |= {"mean": processor.image_mean, "std": processor.image_std}
    settings["channels"] = "bgr" if says("do_flip_channel_order") else "rgb"
    if not says("do_resize"):
        return settings
    if says("resample") is not None:
        settings["filter"] = Image.Resampling(int(processor.resample)).name
    size = dict(processor.size)
    short = size.get("shortest_edge")
    if short and says("crop_pct") and not says("do_center_crop"):
        resize = "crop" if short < _CONVNEXT_STRETCHES_FROM else "stretch"
        return settings | {
            "size": short,
            "resize": resize,
            "crop_fraction": processor.crop_pct if resize == "crop" else 1,
        }
    if says("do_center_crop"):
        crop = dict(processor.crop_size)
        if short and type(processor).__name__.startswith("Levit"):
            short = short * 256 // 224
        kept = says("crop_pct") or crop["height"] / ((short or size["height"]) + 1e-6)
        return settings | {
            "size": "{width}x{height}".format(**crop),
            "resize": "crop" if short else "stretch",
            "crop_fraction": min(kept, 1),
        }
    if short:
        settings["multiple"] = _YOLOS_PATCH if type(processor).__name__.startswith("Yolos") else None
        return settings | {"size": short, "resize": "short-side", "max_size": size.get("longest_edge")}
    if size.get("max_height"):
        return settings | {"size": "{max_width}x{max_height}".format(**size), "resize": "letterbox"}
    return settings | {"size": "{width}x{height}".format(**size), "resize": "stretch"}


def _reproduces(processor: Any, settings: Settings) -> bool:
    """Whether the settings give the processor's own input for a test card, within two gray levels."""
    blotches = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    card = Image.fromarray(blotches).resize((320, 240), Image.Resampling.BICUBIC)
    theirs = np.asarray(processor(images=card, return_tensors="pt")["pixel_values"])
    ours, _ = preprocess(card, settings)
    return (
        ours.shape == theirs.shape and np.abs(ours - theirs).mean() * settings.scale * max(settings.std) < 2
    )
