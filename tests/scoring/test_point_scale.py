"""One coordinate scale per task, inferred from the replies and image sizes alone."""

import json
from dataclasses import replace

import pytest

from pgt_bench import evaluate, rescore
from pgt_bench.parsing import grade
from pgt_bench.parsing.points import parse_point
from pgt_bench.registry import find_task, first_items
from pgt_bench.scoring.calibration import infer_calibration
from pgt_bench.scoring.samples import grade_item
from pgt_bench.types import Answer, Item, Reply
from tests.support.fake_adapter import FakeAdapter, build_oracle_adapter, read_rows, write_rows

TASK = "pgt_coordinates"
EXTENTS = {"fractions": 1, "percent": 100, "pixels": 512, "grid": 1000}
UNSCALED_TEMPLATES = [
    "[{x}, {y}]",
    "The center is at ({x}, {y}).",
    "x={x}, y={y}",
    '```json\n[\n  {{"point_2d": [{x}, {y}], "label": "marker 2"}}\n]\n```',
    '```json\n[\n\t{{"bbox_2d": [{x0}, {y0}, {x1}, {y1}], "label": "marker"}}\n]\n```',
    '{{\n "bbox_2d": [\n  {x0},\n  {y0},\n  {x1},\n  {y1}\n ]\n}}',
    "<ref>marker</ref><box>[[{x0}, {y0}, {x1}, {y1}]]</box>",
    '<points x1="{x}" y1="{y}" alt="marker">marker</points>',
    "<point>{x} {y}</point>",
    "<think>Perhaps (900, 900).</think>[{x}, {y}]",
]
CONVENTIONS = [
    *((scale, template) for scale in EXTENTS for template in UNSCALED_TEMPLATES),
    ("percent", '<point x="{x}" y="{y}" alt="marker">marker</point>'),
    ("grid", '<points coords="1 1 {x:03} {y:03}">marker</points>'),
    ("grid", "<|object_ref_start|>marker<|object_ref_end|><|box_start|>({x0},{y0}),({x1},{y1})<|box_end|>"),
]


def format_reply(item, scale, template="[{x}, {y}]"):
    x, y = parse_point(item.answer.target)
    values = {"x": x, "y": y, "x0": x - 0.02, "y0": y - 0.02, "x1": x + 0.02, "y1": y + 0.02}
    digits = {"fractions": 2, "percent": 1}.get(scale)
    return template.format(**{name: round(value * EXTENTS[scale], digits) for name, value in values.items()})


def calibrate_replies(items, replies):
    samples = [grade_item(TASK, item, Reply("", text), "", 0, ()) for item, text in zip(items, replies, strict=True)]
    calibration = infer_calibration(samples)
    return calibration, [calibration.regrade_sample(sample) for sample in samples]


@pytest.fixture(scope="module")
def items():
    return list(first_items(find_task(TASK).open(), 200))


@pytest.mark.parametrize(("scale", "template"), CONVENTIONS)
def test_perfect_model_scores_every_item_in_its_convention(items, scale, template):
    for limit in (2, 8, 200):
        replies = [format_reply(item, scale, template) for item in items[:limit]]
        calibration, samples = calibrate_replies(items[:limit], replies)
        assert calibration.details == {"point": {"scale": scale}}
        assert sum(sample.correct for sample in samples) == limit


def test_scale_does_not_depend_on_targets(items):
    # Read on the grid these replies would all be correct, but each of them fits inside the image.
    upper_left = [item for item in items if max(parse_point(item.answer.target)) < 0.5]
    calibration, _ = calibrate_replies(upper_left, [format_reply(item, "grid") for item in upper_left])
    assert calibration.details == {"point": {"scale": "pixels"}}


def test_mixed_scales_are_parsed_with_one_scale(items):
    replies = [format_reply(item, "grid" if index % 2 else "pixels") for index, item in enumerate(items)]
    _, samples = calibrate_replies(items, replies)
    assert all(sample.correct for sample in samples[1::2])
    assert sum(sample.correct for sample in samples[::2]) < 10


@pytest.mark.parametrize("scale", ["fractions", "percent", "pixels"])
def test_outliers_do_not_change_scale(items, scale):
    replies = ["[900, 700]"] * 10 + [format_reply(item, scale) for item in items[10:]]
    _, samples = calibrate_replies(items, replies)
    assert [sample.status for sample in samples[:10]] == ["unparsed"] * 10
    assert all(sample.correct for sample in samples[10:])


def test_weak_evidence_is_reported(items):
    remarks = [
        calibrate_replies(items[:limit], [format_reply(item, "pixels") for item in items[:limit]])[0].remarks[0]
        for limit in (2, 8)
    ]
    assert ["could also be" in remark for remark in remarks] == [True, False]


@pytest.mark.parametrize(("scale", "extent"), [("pixels", (1920, 1080)), ("grid", (1000, 1000))])
def test_scale_is_inferred_for_images_larger_than_grid(items, scale, extent):
    details = {"tolerance": 0.01, "size": [1920, 1080]}
    large = [replace(item, answer=replace(item.answer, details=details)) for item in items[:24]]
    points = [parse_point(item.answer.target) for item in large]
    calibration, samples = calibrate_replies(large, [f"({x * extent[0]:.0f}, {y * extent[1]:.0f})" for x, y in points])
    assert calibration.details["point"]["scale"] == scale
    assert all(sample.correct for sample in samples)


def test_unscaled_pair_is_unparsed_without_image_size():
    item = Item("1", (), "Where?", Answer("point", "[0.3, 0.3]", details={"tolerance": 0.1}), "1")
    assert calibrate_replies([item], ["(300, 300)"])[1][0].parsed is None


@pytest.mark.parametrize(
    "reply", ['<points coords="1 1 250 500 2 700 100">dots</points>', '{"box_2d": [480, 230, 520, 270]}']
)
def test_several_points_and_row_first_boxes_are_unparsed(reply):
    answer = Answer("point", "[0.25, 0.5]", details={"tolerance": 0.1, "size": [512, 512], "scale": "grid"})
    assert grade(reply, answer).parsed is None


def test_scale_is_recorded_through_extension_and_rescore(tmp_path):
    model = build_oracle_adapter(TASK, 12, lambda item: format_reply(item, "pixels"))
    evaluate(model, TASK, limit=4, output=tmp_path / "run")
    task = evaluate(model, TASK, limit=12, output=tmp_path / "run").summary["tasks"][TASK]
    assert (task["metrics"]["accuracy"]["value"], task["calibration"]) == (1, {"point": {"scale": "pixels"}})
    assert any("read as pixels" in remark for remark in task["remarks"])
    other_run = evaluate(FakeAdapter(lambda _: "[0.5, 0.5]"), TASK, limit=12, output=tmp_path / "other")
    assert other_run.summary["tasks"][TASK]["digest"] == task["digest"]
    assert rescore(tmp_path / "run")[1] == 0

    path = tmp_path / "run" / "samples.jsonl"
    write_rows(path, [{**row, "parsed": None, "correct": False} for row in read_rows(path)])
    assert rescore(tmp_path / "run")[1] == 12
    assert "scale" not in json.dumps([row["details"] for row in read_rows(path)])
