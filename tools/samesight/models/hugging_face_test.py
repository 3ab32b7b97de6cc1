"""Tiny seeded models of several families, against transformers' own processors and post-processing."""

import json

import numpy as np
import pytest
import timm
import torch
import transformers as hf
from PIL import Image

import samesight
from samesight.base.errors import SamesightError
from samesight.inputs.preprocess import preprocess
from samesight.models.loading import load_model
from testkit.toy_images import blotches, write_images

LABELS = {"id2label": {0: "cat", 1: "dog", 2: "cup"}}
ENCODER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
TOWERS = {"vision_config": ENCODER | {"image_size": 64}, "text_config": ENCODER}
SHORT_SIDE = {"size": {"shortest_edge": 64, "longest_edge": 100}}
SQUARE = {"size": {"height": 64, "width": 64}}


def backbone(**options):
    return hf.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, **options)


def transformer(**options):
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    both = {f"{half}_{key}": value for half in ("encoder", "decoder") for key, value in sizes.items()}
    last = backbone(out_features=["stage4"])
    return (
        both | {"d_model": 32, "num_queries": 6, "backbone_config": last, "init_std": 0.3} | LABELS | options
    )


FAMILIES = {
    "detr": lambda: (
        hf.DetrForObjectDetection(hf.DetrConfig(**transformer())),
        hf.DetrImageProcessor(**SHORT_SIDE),
    ),
    "conditional-detr": lambda: (
        hf.ConditionalDetrForObjectDetection(hf.ConditionalDetrConfig(**transformer())),
        hf.ConditionalDetrImageProcessor(**SHORT_SIDE),
    ),
    "yolos": lambda: (
        hf.YolosForObjectDetection(
            hf.YolosConfig(
                **ENCODER, **LABELS, image_size=[64, 64], num_detection_tokens=6, initializer_range=0.3
            )
        ),
        hf.YolosImageProcessor(**SHORT_SIDE),
    ),
    "resnet": lambda: (
        hf.ResNetForImageClassification(backbone(**LABELS)),
        hf.ConvNextImageProcessor(size={"shortest_edge": 64}),
    ),
    "vit": lambda: (
        hf.ViTForImageClassification(hf.ViTConfig(**ENCODER, **LABELS, image_size=64, initializer_range=0.3)),
        hf.ViTImageProcessor(**SQUARE),
    ),
    "segformer": lambda: (
        hf.SegformerForSemanticSegmentation(
            hf.SegformerConfig(
                depths=[1] * 4,
                hidden_sizes=[8] * 4,
                num_attention_heads=[1] * 4,
                decoder_hidden_size=8,
                **LABELS,
            )
        ),
        hf.SegformerImageProcessor(**SQUARE),
    ),
}


def saved(family, folder):
    torch.manual_seed(0)
    model, processor = FAMILIES[family]()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model.eval(), processor


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("images"))


def both_sides(family, folder, images, device):
    """For each image: our result, their processor, their outputs, and its height and width."""
    model, processor = saved(family, folder)
    results = samesight.run(folder, images, on="torch", device=device)
    assert (results.labels, results.notes) == (LABELS["id2label"], ())
    for key, path in enumerate(images):
        with Image.open(path) as image, torch.no_grad():
            yield (
                results.by_image[key],
                processor,
                model(**processor(image, return_tensors="pt")),
                [image.size[::-1]],
            )


@pytest.mark.parametrize("family", ["detr", "conditional-detr", "yolos"])
def test_detections_are_those_of_transformers(tmp_path, images, device, family):
    for found, processor, outputs, size in both_sides(family, tmp_path, images, device):
        [theirs] = processor.post_process_object_detection(outputs, threshold=0.05, target_sizes=size)
        ours = np.column_stack([found.boxes / 100, found.scores, found.classes])
        expected = np.column_stack([theirs["boxes"] / 100, theirs["scores"], theirs["labels"]])
        assert len(ours) == len(expected) > 0
        assert np.abs(ours[:, None] - expected).max(axis=2).min(axis=0).max() < 5e-3


@pytest.mark.parametrize("family", ["resnet", "vit"])
def test_classes_are_those_of_transformers(tmp_path, images, device, family):
    for found, _, outputs, _ in both_sides(family, tmp_path, images, device):
        np.testing.assert_allclose(found.probabilities, outputs.logits[0].softmax(0), atol=2e-3)


def test_maps_are_those_of_transformers(tmp_path, images, device):
    for found, processor, outputs, size in both_sides("segformer", tmp_path, images, device):
        [theirs] = processor.post_process_semantic_segmentation(outputs, target_sizes=size)
        assert len(theirs.unique()) > 1
        assert np.mean(found.classes != theirs.numpy()) < 0.01


@pytest.mark.parametrize(
    "name",
    [
        *("Beit", "Bit", "CLIP", "ConvNext", "DeiT", "Detr", "DeformableDetr", "Levit", "MobileNetV2"),
        *("MobileViT", "PoolFormer", "RTDetr", "Segformer", "Siglip", "ViT", "Yolos"),
    ],
)
def test_a_stock_processor_becomes_settings_that_give_its_input(tmp_path, name):
    saved("resnet", tmp_path)
    # MobileViT's default would pad the image. Its checkpoints say 288.
    options = {"size": {"shortest_edge": 288}} if name == "MobileViT" else {}
    processor = getattr(hf, f"{name}ImageProcessor")(**options)
    processor.save_pretrained(tmp_path)
    model = load_model(tmp_path, None, None, {})
    assert model.notes == ()
    for size in [(451, 300), (301, 1000), (500, 375)]:
        image = blotches(*size)
        theirs = processor(image, return_tensors="pt")["pixel_values"].numpy()
        gray_level = 1 / model.settings.scale / min(model.settings.std)
        np.testing.assert_allclose(preprocess(image, model.settings)[0], theirs, atol=2.1 * gray_level)


@pytest.mark.parametrize(("crop_mode", "crop_pct"), [("center", 0.95), ("squash", 0.9), ("border", 1.0)])
def test_a_timm_folder_gives_timms_own_answer(tmp_path, images, crop_mode, crop_pct):
    torch.manual_seed(0)
    model = timm.create_model("test_resnet").eval()
    model.pretrained_cfg |= {"crop_mode": crop_mode, "crop_pct": crop_pct}
    model.fc.weight.data.normal_(std=5)
    timm.models.save_for_hf(model, tmp_path, safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    results = samesight.run(tmp_path, images, on="torch", device="cpu")
    assert results.notes == ()
    for key, path in enumerate(images):
        with Image.open(path) as image, torch.no_grad():
            expected = model(transform(image)[None])[0].softmax(0)
        np.testing.assert_allclose(results.by_image[key].probabilities, expected, atol=2e-3)


ENCODERS = {
    "dinov2": (
        lambda: hf.Dinov2Model(hf.Dinov2Config(**ENCODER, image_size=64, patch_size=16)),
        lambda model, pixels: model(pixels).pooler_output,
    ),
    "resnet": (lambda: hf.ResNetModel(backbone()), lambda model, pixels: model(pixels).pooler_output),
    "vit without a pooler": (
        lambda: hf.ViTModel(hf.ViTConfig(**ENCODER, image_size=64), add_pooling_layer=False),
        lambda model, pixels: model(pixels).last_hidden_state[:, 0],
    ),
    "clip": (
        lambda: hf.CLIPModel(hf.CLIPConfig(**TOWERS, projection_dim=12)),
        lambda model, pixels: model.visual_projection(model.vision_model(pixels).pooler_output),
    ),
    "siglip": (
        lambda: hf.SiglipModel(hf.SiglipConfig(**TOWERS)),
        lambda model, pixels: model.vision_model(pixels).pooler_output,
    ),
}


@pytest.mark.parametrize("family", ENCODERS)
def test_a_model_without_a_head_gives_its_embedding(tmp_path, images, family):
    torch.manual_seed(0)
    build, embed = ENCODERS[family]
    model, processor = build().eval(), hf.ViTImageProcessor(**SQUARE)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    found = samesight.run(tmp_path, images[0], on="torch", device="cpu").by_image[0]
    with Image.open(images[0]) as image, torch.no_grad():
        expected = embed(model, processor(image, return_tensors="pt")["pixel_values"]).flatten()
    np.testing.assert_allclose(found.vector, expected, atol=0.02 * float(expected.abs().max()))


DENSE = {
    "predicted_depth": lambda: hf.GLPNForDepthEstimation(
        hf.GLPNConfig(
            depths=[1] * 4, hidden_sizes=[8] * 4, num_attention_heads=[1] * 4, decoder_hidden_size=8
        )
    ),
    "reconstruction": lambda: hf.Swin2SRForImageSuperResolution(
        hf.Swin2SRConfig(embed_dim=8, depths=[1], num_heads=[1])
    ),
}


@pytest.mark.parametrize("output", DENSE)
def test_depth_and_enlarged_images_are_dense_maps(tmp_path, images, output):
    torch.manual_seed(0)
    model, processor = DENSE[output]().eval(), hf.ViTImageProcessor(**SQUARE)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    found = samesight.run(tmp_path, images[0], on="torch", device="cpu").by_image[0]
    with Image.open(images[0]) as image, torch.no_grad():
        expected = model(**processor(image, return_tensors="pt"))[output][0]
    np.testing.assert_allclose(
        found.values, expected.movedim(0, 2) if expected.ndim == 3 else expected, atol=0.02
    )


def test_a_timm_folder_without_a_head_gives_its_embedding(tmp_path, images):
    torch.manual_seed(0)
    model = timm.create_model("test_resnet", num_classes=0).eval()
    timm.models.save_for_hf(model, tmp_path, safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    found = samesight.run(tmp_path, images[0], on="torch", device="cpu").by_image[0]
    with Image.open(images[0]) as image, torch.no_grad():
        np.testing.assert_allclose(found.vector, model(transform(image)[None])[0], atol=2e-3)


def test_a_processor_that_the_settings_cannot_follow_is_noted(tmp_path):
    saved("resnet", tmp_path)
    hf.DetrImageProcessor(**SHORT_SIDE, pad_size={"height": 128, "width": 128}).save_pretrained(tmp_path)
    [note] = load_model(tmp_path, None, None, {}).notes
    assert "does more than the settings can say" in note


def test_a_folder_without_a_processor_is_noted(tmp_path):
    saved("resnet", tmp_path)
    (tmp_path / "preprocessor_config.json").unlink()
    [note] = load_model(tmp_path, None, None, {}).notes
    assert "has no preprocessor_config.json" in note


@pytest.mark.manual
@pytest.mark.parametrize("on", ["openvino", "onnxruntime", "compiled"])
def test_detr_is_built_once_for_all_sizes(tmp_path, images, on, monkeypatch):
    monkeypatch.setenv("SAMESIGHT_CACHE", str(tmp_path / "cache"))
    saved("detr", tmp_path / "model")
    verdict = samesight.check(tmp_path / "model", images, on=on, device="cpu", min_score=0.1)
    assert verdict.same, str(verdict)
    assert len(list(tmp_path.glob("cache/*/*.json"))) == 1


@pytest.mark.manual
@pytest.mark.parametrize("on", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_exports(tmp_path, images, family, on):
    saved(family, tmp_path)
    verdict = samesight.check(tmp_path, images, on=on, device="cpu", min_score=0.1)
    assert verdict.same, str(verdict)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_missing_weights_are_an_error_and_not_random_ones(tmp_path):
    saved("vit", tmp_path)
    edit_config(tmp_path, num_hidden_layers=2)
    with pytest.raises(SamesightError, match=r"lacks \d+ weights"):
        load_model(tmp_path, None, None, {})


def test_a_folders_own_code_is_never_run(tmp_path):
    saved("vit", tmp_path)
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit_config(tmp_path, model_type="custom", auto_map={"AutoConfig": "custom.Config"})
    with pytest.raises(SamesightError, match=r"brings code of its own.*module:function"):
        load_model(tmp_path, None, None, {})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "preprocessor_config.json"])
def test_a_file_that_was_cut_short_is_one_error(tmp_path, name):
    saved("vit", tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:50])
    with pytest.raises(SamesightError, match=f"cannot load {tmp_path} from Hugging Face"):
        load_model(tmp_path, None, None, {})
