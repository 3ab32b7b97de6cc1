import logging
from dataclasses import replace

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from detectors import Config, load_config
from detectors.config import zoo
from detectors.config.files import as_detectron2
from detectors.config.keys import HONOURED, REQUIRED
from detectors.config.schema import Pooler
from detectors.config.stored import as_stored, from_stored
from detectors.testing import reload_lazy_config
from samesight import SamesightError

MASK = "COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_3x.yaml"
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
    fpn_norm=st.booleans(),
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


@given(CONFIGS | st.sampled_from(list(zoo.MODELS.values())))
def test_any_config_survives_yaml_and_storage(config):
    for again in (reload_lazy_config(config), from_stored(as_stored(config))):
        assert (again, again.class_names) == (config, config.class_names)


@pytest.mark.parametrize("key", REQUIRED)
def test_a_key_that_would_change_the_result_is_refused_by_name(key):
    with pytest.raises(SamesightError, match=f"{key} is 'other'"):
        load_config(MASK, {key: "other"})


@given(
    key=st.sampled_from(sorted(HONOURED)),
    value=st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=6
    ),
)
def test_any_value_gives_a_config_or_a_message_with_a_key(key, value):
    try:
        assert isinstance(load_config(MASK, {key: value}), Config)
    except SamesightError as error:
        assert any(known in str(error) for known in HONOURED)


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
            "Did you mean MODEL.ROI_HEADS.NUM_CLASSES",
        ),
        (TUNED.replace("DEPTH: 101", "DEPTH: 152"), "MODEL.RESNETS.DEPTH is 152"),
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
