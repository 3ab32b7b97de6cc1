import logging
from dataclasses import replace

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from detectors import Config, load_config
from detectors.config import zoo
from detectors.config.files import as_detectron2
from detectors.config.keys import READ, keys_of
from detectors.config.schema import Pooler
from detectors.config.stored import as_stored, from_stored
from detectors.testing import reload_lazy_config
from samesight import SamesightError

MASK = "COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_3x.yaml"
ROTATED = {
    "MODEL.PROPOSAL_GENERATOR.NAME": "RRPN",
    "MODEL.ANCHOR_GENERATOR": {"NAME": "RotatedAnchorGenerator", "ANGLES": [[-30, 30]]},
    "MODEL.RPN.BBOX_REG_WEIGHTS": "(1, 1, 1, 1, 1)",
    "MODEL.ROI_HEADS.NAME": "RROIHeads",
    "MODEL.ROI_BOX_HEAD": {"POOLER_TYPE": "ROIAlignRotated", "BBOX_REG_WEIGHTS": (10, 10, 5, 5, 1)},
}
FAMILIES = [
    *map(
        load_config,
        (MASK, "cascade_mask_rcnn_R_50_FPN_1x", "keypoint_rcnn_R_50_FPN_1x", "retinanet_R_50_FPN_1x"),
    ),
    load_config("faster_rcnn_R_50_FPN_1x", ROTATED),
]
HONOURED, REQUIRED = (
    [(config, key) for config in FAMILIES for key in keys_of(config.architecture, config.keypoint_on)[table]]
    for table in (0, 1)
)
TUNED = """\
_BASE_: "../Base-RCNN-FPN.yaml"
MODEL:
  MASK_ON: True
  WEIGHTS: output/model_final.pth
  RESNETS: {DEPTH: 101, STRIDE_IN_1X1: False}
  ANCHOR_GENERATOR:
    SIZES: [[8, 16]]
    ASPECT_RATIOS: [0.25, 1]
  ROI_HEADS:
    NUM_CLASSES: 3
    SCORE_THRESH_TEST: 1e-3
  ROI_BOX_HEAD: {POOLER_TYPE: ROIAlign, BBOX_REG_WEIGHTS: "(5, 5, 2, 2)"}
SOLVER:
  STEPS: (60000, 80000)
INPUT: {FORMAT: RGB, MIN_SIZE_TEST: 512}
"""
EXPECTED = Config(
    mask_on=True,
    depth=101,
    stride_in_1x1=False,
    anchor_sizes=((8, 16),) * 5,
    anchor_ratios=((0.25, 1),) * 5,
    num_classes=3,
    score_threshold=0.001,
    box_pooler=Pooler(resolution=7, aligned=False),
    box_weights=(5, 5, 2, 2),
    pixel_format="RGB",
    min_size=512,
)
CONFIGS = st.builds(
    Config,
    min_size=st.integers(0, 2000),
    pixel_format=st.sampled_from(["RGB", "BGR"]),
    pixel_std=st.tuples(*[st.floats(1e-6, 300)] * 3),
    fpn_norm=st.sampled_from([False, True, "GN"]),
    anchor_offset=st.floats(0, 1),
    rpn_min_size=st.floats(0, 50),
    score_threshold=st.floats(0, 1),
    box_convs=st.integers(0, 4),
    mask_on=st.booleans(),
    mask_pooler=st.builds(Pooler, resolution=st.integers(1, 28), aligned=st.booleans()),
    num_classes=st.just(2),
    class_names=st.tuples(st.text(max_size=8), st.text(max_size=8)),
)


@pytest.fixture
def written(tmp_path):
    def write(text, name="config.yaml", encoding="utf-8"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(TUNED, "utf-8"), (TUNED.replace("\n", "\r\n"), "utf-8-sig"), (f"---\n# Ours\n\n{TUNED}\n\n", "utf-8")],
)
def test_a_fine_tuned_config_is_read_without_the_zoos_files(written, text, encoding):
    config = load_config(written(text, encoding=encoding))
    assert (config, config.weights, config.class_names) == (EXPECTED, "output/model_final.pth", ())


def test_a_base_that_is_there_comes_before_the_built_in_one(written):
    written("_BASE_: Base.yaml\nTEST: {DETECTIONS_PER_IMAGE: 7}", "Base-RCNN-FPN.yaml")
    written(yaml.safe_dump(as_detectron2(Config(nms_threshold=0.4))), "Base.yaml")
    config = load_config(written(TUNED, "mine/config.yaml"))
    assert config == replace(EXPECTED, detections_per_image=7, nms_threshold=0.4)


@pytest.mark.parametrize(
    "name", [MASK, MASK.removesuffix(".yaml"), "mask_rcnn_R_50_FPN_3x", f"configs/{MASK}"]
)
def test_a_zoo_name_brings_its_checkpoint_and_classes(name):
    config = load_config(name)
    assert config == Config(mask_on=True)
    assert config.weights.endswith("137849600/model_final_f10217.pkl")
    assert (len(config.class_names), config.class_names[15]) == (80, "cat")


@pytest.mark.parametrize(
    "overrides",
    [
        {"MODEL.ROI_HEADS.NUM_CLASSES": 2},
        {"MODEL": {"ROI_HEADS": {"NUM_CLASSES": 2}}},
        ["MODEL.ROI_HEADS.NUM_CLASSES", "2"],
    ],
)
def test_overrides_take_every_form_and_drop_names_that_no_longer_fit(overrides):
    config = load_config(MASK, overrides)
    assert (config.num_classes, config.class_names) == (2, ())


@given(CONFIGS | st.sampled_from([*zoo.MODELS.values(), *FAMILIES]))
def test_any_config_survives_yaml_and_storage(config):
    for again in (reload_lazy_config(config), from_stored(as_stored(config))):
        assert (again, again.class_names) == (config, config.class_names)


def test_a_key_that_would_change_the_result_is_refused_by_name_with_the_way_to_check_an_export():
    for config, key in (case for case in REQUIRED if case[0].mask_on or "MASK_HEAD" not in case[1]):
        with pytest.raises(SamesightError, match=rf"{key} is 'other'.*predict:app\.py:detect"):
            load_config(config, {key: "other"})


@given(
    case=st.sampled_from(HONOURED),
    value=st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=6
    ),
)
def test_any_value_gives_a_config_or_a_message_with_a_key(case, value):
    try:
        assert isinstance(load_config(case[0], {case[1]: value}), Config)
    except SamesightError as error:
        assert any(known in str(error) for known in READ)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("- a list", "holds"),
        ("MODEL: [", "not valid YAML"),
        ("MODEL: {MASK_ON: true}", "add `_BASE_: Base-RCNN-FPN.yaml`"),
        ("_BASE_: config.yaml", "its own base"),
        ("_BASE_: Base-RCNN-C4.yaml", "neither at"),
        (TUNED.replace("NUM_CLASSES", "NUM_CLASS"), "Did you mean MODEL.ROI_HEADS.NUM_CLASSES"),
        (
            TUNED.replace("  MASK_ON", "  NUM_CLASSES: 3\n  MASK_ON"),
            "Did you mean .*MODEL.ROI_HEADS.NUM_CLASSES",
        ),
        (TUNED.replace("DEPTH: 101", "DEPTH: 34"), "MODEL.RESNETS.DEPTH is 34"),
        (TUNED.replace("ROIAlign", "ROIPool"), "POOLER_TYPE is 'ROIPool'"),
        (TUNED.replace("FORMAT: RGB", "FORMAT: YUV-BT.601"), "INPUT.FORMAT"),
        (TUNED.replace("[[8, 16]]", "!!python/object/apply:eval ['[[8]]']"), "never evaluated"),
        ("A: " + "[" * 5000, "nested over the limit"),
        ("A: &a [*a]", "over the limit"),
        (
            "\n".join(["a0: &a0 [1]", *(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(40))]),
            "over the limit",
        ),
    ],
    ids=lambda value: value[-25:],
)
def test_a_bad_file_is_named_with_its_fault(written, text, message):
    with pytest.raises(SamesightError, match=rf"config\.yaml.*({message})"):
        load_config(written(text))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("mask_rcnn_R_50_FPN_3", "such as COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_3x"),
        ("new_baselines/mask_rcnn_R_50_FPN_100ep_LSJ.py", "LazyConfig"),
        ("model_final.pth", "is a checkpoint"),
        (7, "not a YAML file"),
    ],
)
def test_what_is_no_config_is_told_apart(source, message):
    with pytest.raises(SamesightError, match=message):
        load_config(source)


def test_a_projects_own_section_is_ignored_with_a_warning(written, caplog):
    with caplog.at_level(logging.WARNING, "samesight"):
        assert load_config(written(f"{TUNED}WANDB: {{PROJECT: cats}}")) == EXPECTED
    assert "WANDB" in caplog.text


@pytest.mark.parametrize(
    "overrides",
    [
        {"MODEL.ROI_BOX_HEAD.USE_FED_LOSS": True, "TEST.AUG.ENABLED": True},
        {"MODEL.ROI_HEADS.FOCAL_LOSS_GAMMA": 2, "MODEL.RPN.TOPK_TRAIN": 9, "MODEL.BACKBONE.FREEZE": True},
        {"INPUT.MIN_SIZE_TRAN": 640, "MODEL.RPN.POSITIVE_FRACTIONS": 0.5},
        {"MODEL.ROI_KEYPOINT_HEAD.POOLER_TYPE": "ROIPool", "MODEL.RETINANET.NORM": "LN"},
    ],
)
def test_a_key_that_its_inference_does_not_read_never_stops_a_load(overrides):
    assert load_config(MASK, overrides) == load_config(MASK)


def test_retinanet_reads_its_own_section_and_the_zoos_expression_for_sizes(written):
    sizes = (
        '!!python/object/apply:eval ["[[x, x * 2**(1.0/3), x * 2**(2.0/3) ] for x in [8, 16, 32, 64, 128 ]]"]'
    )
    text = f"""_BASE_: ../Base-RetinaNet.yaml
MODEL:
  ANCHOR_GENERATOR:
    SIZES: {sizes}
  RETINANET: {{NUM_CLASSES: 2}}
  ROI_HEADS: {{NUM_CLASSES: 9}}
"""
    config = load_config(written(text))
    assert (config.architecture, config.num_classes) == ("retinanet", 2)
    assert config.anchor_sizes[0] == pytest.approx((8, 10.0794, 12.6992), abs=1e-4)
    with pytest.raises(SamesightError, match="never evaluated"):
        load_config(written(text.replace("128 ]]", "128 ]][::-1]")))


@pytest.mark.parametrize(
    ("source", "overrides", "message"),
    [
        (MASK, ROTATED, "MODEL.MASK_ON is True, and must be false"),
        (FAMILIES[-1], {"MODEL.RPN.BBOX_REG_WEIGHTS": [1] * 4}, "RPN.BBOX_REG_WEIGHTS .* must be 5 numbers"),
        (MASK, {"MODEL.ROI_HEADS.NAME": "CascadeROIHeads"}, "CLS_AGNOSTIC_BBOX_REG is False"),
        (MASK, {"MODEL.FPN": {"NORM": "GN", "OUT_CHANNELS": 48}}, "FPN.NORM is 'GN'.*32 groups"),
        (MASK, {"MODEL.RESNETS.NORM": ""}, "RESNETS.NORM is ''"),
    ],
)
def test_keys_that_do_not_go_together_are_named(source, overrides, message):
    with pytest.raises(SamesightError, match=message):
        load_config(source, overrides)
