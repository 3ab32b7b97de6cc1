import re
from functools import cache
from itertools import groupby

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import samesight
from samesight import Results, SamesightError, compare
from samesight.core.task import Scene, task_of
from samesight.datasets.packing import pack, unpack
from samesight.decoders.ctc import CTC
from samesight.inputs.geometry import place
from samesight.inputs.preprocess import preprocess
from samesight.inputs.settings import Settings, Size
from samesight.tasks.store import save_results
from samesight.tasks.text.alignment import align
from samesight.tasks.text.result import Text
from testkit.toy_onnx import write_onnx

ALPHABET = "-abcdefghABCD "
DICTIONARY = tuple(ALPHABET[1:-1])
LINES = 60


@cache
def clean_logits(seed=0, count=LINES):
    """Each character has a frame or two, and then a blank. Some lead by little."""
    random = np.random.default_rng(seed)
    tables = []
    for _ in range(count):
        classes = random.integers(1, len(ALPHABET), random.integers(8, 20))
        path = np.concatenate([[each] * random.integers(1, 3) + [0] * 2 for each in classes])
        table = random.normal(0, 1.5, (len(path), len(ALPHABET)))
        table[np.arange(len(path)), path] += random.uniform(7, 16, len(path))
        tables.append(table)
    return tables


def decoded(table, dictionary=DICTIONARY):
    return CTC.decode({"y": table[None]}, None, Settings(dictionary=dictionary))


def read(noise=0.0, change=lambda table: table, seed=0, **options):
    random = np.random.default_rng([seed, 1])
    return [
        decoded(change(table + random.normal(0, noise, table.shape)), **options)
        for table in clean_logits(seed)
    ]


def by_table(first, second):
    row = range(len(second) + 1)
    for i, own in enumerate(first, 1):
        above, row = row, [i]
        for j, other in enumerate(second):
            row.append(min(above[j] + (own != other), above[j + 1] + 1, row[j] + 1))
    return row[-1]


@given(*[st.lists(st.sampled_from("abc"), max_size=12)] * 2)
def test_an_alignment_has_the_fewest_changes_and_takes_each_character_once(first, second):
    steps = align(first, second)
    assert sum(step.changed for step in steps) == by_table(first, second)
    assert [step.reference for step in steps if step.in_reference] == list(range(len(first)))
    assert [step.candidate for step in steps if step.in_candidate] == list(range(len(second)))
    assert all(first[step.reference] == second[step.candidate] for step in steps if not step.changed)
    assert [step[:2] for step in steps] == [step[1::-1] for step in align(second, first)]


@pytest.mark.parametrize(
    ("precision", "noise"), [("fp32", 1e-4), ("fp16", 0.01), ("bf16", 0.05), ("int8", 1)]
)
def test_a_sound_port_is_the_same(precision, noise):
    for seed in range(3):
        verdict = compare(read(seed=seed), read(noise, seed=seed), precision=precision)
        assert verdict.same, verdict


def test_more_noise_than_the_precision_has_is_a_fault_though_the_text_stays():
    verdict = compare(read(), read(0.3), precision="fp16")
    assert verdict.faults and verdict.measures["character_error_rate"] < 0.005


def test_scores_from_another_temperature_are_a_fault():
    assert compare(read(), read(change=lambda table: table * 0.7), precision="fp16").faults


@pytest.mark.parametrize(("score", "difference"), [(0.51, "character_tie"), (0.9, "misread")])
@pytest.mark.parametrize("other", ["hallo", "hllo", "hello!"])
def test_only_a_character_near_a_tie_may_change(score, difference, other):
    sides = [Text(each, [score] * len(each), [score] * (len(each) + 1)) for each in ("hello", other)]
    for pair in (sides, sides[::-1]):
        [finding] = compare(*pair, precision="fp16").findings[0]
        assert finding.difference == difference


def test_either_of_two_equal_characters_may_be_the_one_that_went():
    sides = Text("a..", [1, 0.99, 0.5], [1] * 4), Text("a.", [1, 0.99], [1, 1, 0.5])
    assert compare(*sides, precision="fp16").findings[0][0].difference == "character_tie"


def test_large_noise_excuses_no_character_that_is_always_lost():
    lost = read(1, lambda table: table - 30 * (np.arange(len(ALPHABET)) == 3))
    for sides in ((read(), lost), (lost, read())):
        assert any('reads "c"' in fault for fault in compare(*sides, precision="int8", causes=False).faults)


def test_changes_that_no_score_shows_to_be_ties_are_not_the_same():
    lines = [Text(each.text) for each in read()]
    assert compare(lines, lines, precision="fp32").same
    assert (
        compare(lines, [Text("x" + lines[0].text), *lines[1:]], precision="fp16").status == "could not tell"
    )
    assert compare(lines, [Text("x" + each.text) for each in lines], precision="fp16").faults


@pytest.mark.parametrize("precision", ["int8", None])
def test_lines_with_no_scores_show_a_fault_under_any_noise(precision):
    lines = [each.text for each in read()]
    for other, status in (
        ([each[:-1] for each in lines], "different"),
        ([each[1:] for each in lines], "different"),
        ([""] * LINES, "different"),
        (["something else", *lines[1:]], "could not tell"),
    ):
        for sides in ((lines, other), (other, lines)):
            assert compare(*sides, precision=precision, causes=False).status == status


def test_large_noise_excuses_no_line_that_is_another():
    for sides in ((read(), [read(seed=1)[0], *read(1)[1:]]), ([Text(""), *read(1)[1:]], read())):
        assert compare(*sides, precision="int8", causes=False).faults


def test_nan_and_empty_lines_are_not_the_same():
    assert compare(read(), [Text("", [], [np.nan]), *read()[1:]]).faults
    assert compare(Text("", [], [np.nan]), Text("", [], [np.nan])).status == "different"
    for other in (Text(""), Text("ab", [0.5, 0.5])):
        assert compare([Text("")] * 2, [other] * 2).status == "could not tell"
    assert compare(read(), [Text("")] * LINES).status == "different"


def test_the_loss_is_what_lines_drawn_from_the_reference_show():
    random = np.random.default_rng(0)
    tables = clean_logits(count=200)
    truth = [decoded(table + random.gumbel(size=table.shape)).text for table in tables]
    sides = [[decoded(table + random.normal(0, noise, table.shape)) for table in tables] for noise in (0, 2)]
    errors = [
        sum(by_table(line.text, true) for line, true in zip(side, truth, strict=True)) for side in sides
    ]
    true_loss = 100 * (errors[1] - errors[0]) / (sum(map(len, truth)) - errors[0])
    assert true_loss > 5
    assert compare(*sides, causes=False).loss.estimate == pytest.approx(true_loss, abs=2)


def test_without_a_dictionary_the_classes_are_compared():
    for reference in (read(), read(dictionary=())):
        verdict = compare(reference, read(dictionary=()))
        assert verdict.same and "Without a dictionary" in str(verdict)
    with pytest.raises(SamesightError, match="--dictionary"):
        compare(read(dictionary=()), [Text(each.text) for each in read()])


def greedy(frames):
    return "".join(each for each, _ in groupby(frames)).replace("-", "")


def translated(frames, alphabet):
    return frames.translate(str.maketrans(ALPHABET, alphabet))


PROGRAMS = [
    ({"dictionary_offset"}, lambda frames: translated(greedy(frames), ALPHABET[1:] + "!")),
    ({"dictionary_order"}, lambda frames: translated(greedy(frames), "-hgfedcbaDCBA ")),
    ({"ctc_blank", "dictionary_offset"}, lambda frames: greedy(translated(frames, ALPHABET[1:] + "!"))),
    ({"ctc_repeats"}, lambda frames: frames.replace("-", "")),
    ({"ctc_repeats"}, lambda frames: greedy(frames.replace("-", ""))),
    ({"spaces_lost"}, lambda frames: greedy(frames).replace(" ", "")),
    ({"letter_case"}, lambda frames: greedy(frames).lower()),
    ({"letter_case", "spaces_lost"}, lambda frames: greedy(frames).upper().replace(" ", "")),
    ({"text_truncated"}, lambda frames: greedy(frames)[:12]),
    ({"text_truncated"}, lambda frames: greedy(frames[:30])),
    (set(), lambda frames: greedy(frames)[::-1]),
]


@pytest.mark.parametrize(("causes", "program"), PROGRAMS)
def test_a_fault_in_decoding_is_named(causes, program):
    frames = ["".join(ALPHABET[index] for index in table.argmax(axis=1)) for table in clean_logits()]
    verdict = compare(read(), [Text(program(each)) for each in frames])
    assert verdict.status == "different"
    assert {cause.id for cause in verdict.causes if cause.complete} == causes


def test_a_shifted_dictionary_is_named_under_noise():
    verdict = compare(read(), read(0.3, dictionary=("#", *DICTIONARY)), precision="int8")
    assert [(cause.id, cause.details) for cause in verdict.causes] == [("dictionary_offset", {"offset": -1})]


@pytest.mark.parametrize("line", [Text("a <é"), Text(""), read()[0], read(dictionary=())[0]])
def test_a_line_is_stored_whole(tmp_path, line):
    save_results(Results(by_image={0: line}), tmp_path / "lines.json")
    for stored in (unpack(pack(line)), samesight.load_results(tmp_path / "lines.json").by_image[0]):
        assert stored.characters == line.characters
        for name in ("scores", "gaps", "classes"):
            given = getattr(line, name)
            assert getattr(stored, name) == (None if given is None else pytest.approx(given))


@pytest.mark.parametrize("given", [(7,), ("ab", [1]), ("ab", [2, 2]), ("ab", None, None, [1]), ("a" * 5000,)])
def test_what_is_no_line_is_refused(given):
    with pytest.raises(SamesightError):
        Text(*given)


def test_the_picture_marks_the_changed_letters():
    drawn = task_of("text").draw(Scene({"reference": Text("a corn"), "candidate": Text("acom")}, [], [], str))
    assert drawn["text"] == {
        "reference": [["a", False], [" ", True], ["co", False], ["rn", True]],
        "candidate": [["aco", False], ["m", True]],
    }


@pytest.mark.parametrize(("image", "resized", "width"), [((100, 24), 200, 320), ((1000, 96), 500, 500)])
def test_a_line_gets_the_height_and_is_padded_on_the_right(image, resized, width):
    settings = Settings(size=Size(320, 48), resize="height", pad_value=(128,), scale=1)
    assert place(Size(*image), settings).input == (width, 48)
    pixels, _ = preprocess(Image.new("RGB", image, "white"), settings)
    assert pixels[0, 0, 0].tolist() == [255] * resized + [128] * (width - resized)


def test_a_file_brings_its_own_dictionary_and_a_flag_replaces_it(tmp_path):
    """Its classes are gray levels, and each column of the image is a frame."""
    levels = ", ".join(str(index * 16) for index in range(len(ALPHABET)))
    model = write_onnx(
        tmp_path / "bars.onnx",
        f"""(float[1, 1, 4, W] x) => (float[1, W, {len(ALPHABET)}] y)
        <float[{len(ALPHABET)}] levels = {{{levels}}}, int64[3] shape = {{4, -1, 1}}, int64[1] first = {{0}},
         int64[1] second = {{1}}> {{
            rows = Reshape(x, shape) row = Slice(rows, first, second) off = Sub(row, levels) far = Abs(off) y = Neg(far)
        }}""",
    )
    graph = onnx.load(model)
    onnx.helper.set_model_props(graph, {"character": "\n".join(DICTIONARY)})
    onnx.save(graph, model)
    (tmp_path / "lines").mkdir()
    for key, frames in enumerate(["b-a-d- -e-g-g", "ff-ee-e-dd"]):
        bars = np.tile([16 * ALPHABET.index(each) for each in frames], (4, 1))
        Image.fromarray(bars.astype(np.uint8)).save(tmp_path / "lines" / f"{key}.png")
    (tmp_path / "keys.txt").write_text("\n".join(DICTIONARY).swapcase())
    settings = {
        "decoder": "ctc",
        "size": "24x4",
        "resize": "height",
        "pad_value": 0,
        "scale": 1,
        "mean": 0,
        "std": 1,
    }
    for more, expected in (
        ({}, ["bad egg", "feed"]),
        ({"dictionary": tmp_path / "keys.txt"}, ["BAD EGG", "FEED"]),
    ):
        results = samesight.run(model, tmp_path / "lines", on="onnxruntime", **settings, **more)
        assert [line.text for line in results.by_image.values()] == expected
    verdict = samesight.check(
        model,
        tmp_path / "lines",
        against=model,
        against_set={"dictionary": tmp_path / "keys.txt"},
        **settings,
    )
    assert re.search(r'(?s)DIFFERENT.*letter_case.*"feed" became "FEED"', str(verdict))
