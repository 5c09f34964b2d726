"""End-to-end tests of the ScanNet benchmarks, from their files to reports, comparisons and the gate."""

import csv
import io
import json
import shutil
from collections import Counter

import pytest

from pgt_bench import evaluate
from pgt_bench.comparison.comparison_formatting import build_comparison_blocks, format_comparison_json
from pgt_bench.comparison.formatting import format_markdown
from pgt_bench.comparison.gate import check_run
from pgt_bench.comparison.leaderboard import build_leaderboard
from pgt_bench.comparison.leaderboard_formatting import format_leaderboard_csv, format_leaderboard_markdown
from pgt_bench.comparison.outcomes import NotComparableError
from pgt_bench.comparison.run_comparison import compare
from pgt_bench.diagnosis.diagnose import diagnose
from pgt_bench.errors import DataUnavailableError, InputError
from pgt_bench.prompts import build_prompt
from pgt_bench.registry import find_task, list_group_tasks
from pgt_bench.reports.comparison_page import render_comparison_page
from pgt_bench.reports.leaderboard_page import render_leaderboard_page
from pgt_bench.scoring.metrics import compute_task_metrics
from pgt_bench.scoring.samples import grade_item
from pgt_bench.types import Reply
from pgt_bench.workflows.rescoring import rescore
from tests.support.fake_adapter import FakeAdapter, build_oracle_adapter
from tests.support.scannet_files import (
    POPE_SETS,
    TRAIN,
    VAL,
    build_scene_adapter,
    load_scannet_items,
    write_benchmarks,
    write_detections,
    write_split,
)
from tests.support.scene_files import (
    FURNITURE,
    build_furniture_mesh,
    build_object_entries,
    write_furnished_scan,
    write_json,
    write_scan,
)

pytestmark = pytest.mark.rendering

TASKS = list_group_tasks("scannet")
TRAINABLE = [task for task in TASKS if task != "pope_3d"]


@pytest.fixture
def data(tmp_path):
    return write_benchmarks(tmp_path / "data")


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    """One of the two val scans has its mesh."""
    directory = write_benchmarks(tmp_path_factory.mktemp("scanned"))
    write_furnished_scan(directory, VAL[0])
    return directory


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs")
    data = write_benchmarks(directory / "data")
    models = build_scene_adapter("scannet", data), build_scene_adapter("scannet", data, lambda item: "No.", "denier")
    return [
        evaluate(model, "scannet", data=data, output=directory / model.identity["name"], quiet=True) for model in models
    ]


def get_values(metrics):
    return {name: score["value"] for name, score in metrics.items()}


def compute_scores(items, reply=lambda item: item.answer.target):
    return get_values(
        compute_task_metrics([grade_item("task", item, Reply("", reply(item)), "", 0, ()) for item in items])
    )


def test_oracle_gets_perfect_scores(runs):
    summary = runs[0].summary
    assert [summary["tasks"][task]["n"] for task in TASKS] == [10, 6, 4, 4, 8, 4, 4, 12]
    assert summary["groups"]["scannet"]["metrics"]["accuracy"]["value"] == 1
    metrics = {task: get_values(summary["tasks"][task]["metrics"]) for task in TASKS}
    assert metrics["scanrefer"]["unique_acc@0.5"] == metrics["multi3drefer"]["mt_f1@0.25"] == 1
    assert metrics["scan2cap"]["bleu_4@0.5"] == metrics["scanqa"]["bleu_1"] == pytest.approx(1)
    assert metrics["scan2cap"]["cider@0.5"] > 1
    assert summary["tasks"]["scanrefer"]["partial"]
    assert any("true boxes" in warning for warning in summary["tasks"]["scanrefer"]["remarks"])


def test_rows_get_their_official_subsets(runs):
    samples = runs[0].samples
    assert {(sample.target, sample.facets["subset"]) for sample in samples["scanrefer"]} == {
        *(("<OBJ001>.", "unique"), ("<OBJ003>.", "multiple"), ("<OBJ004>.", "multiple"), ("<OBJ005>.", "unique"))
    }
    kinds = {(sample.target, sample.facets["distractors"], sample.facets["viewpoint"]) for sample in samples["nr3d"]}
    assert kinds == {("<OBJ003>.", "easy", "dependent"), ("<OBJ004>.", "hard", "independent")}
    questions = {(sample.prompt.partition("?")[0], sample.target) for sample in samples["sqa3d"]}
    assert questions == {("I sit. What is on the table", "Monitor."), ("I sit. How many chairs are there", "2.")}
    assert not any("<image>" in sample.prompt for sample in samples["pope_3d"])


def test_official_metrics_appear_in_every_page_and_table(runs):
    oracle, always_no = runs
    cider = f"{100 * oracle.summary['tasks']['scan2cap']['metrics']['cider@0.5']['value']:.1f}"
    comparison, leaderboard = compare(oracle, always_no), build_leaderboard(oracle.folder.parent)
    pages = (
        (oracle.folder / "report.html").read_text(),
        render_comparison_page(comparison),
        render_leaderboard_page(leaderboard),
    )
    for text in (
        *pages,
        format_markdown(build_comparison_blocks(comparison)),
        format_leaderboard_markdown(leaderboard),
    ):
        assert "CIDEr@0.5" in text
        assert cider in text
        assert f"{cider}%" not in text
    rows = csv.DictReader(io.StringIO(format_leaderboard_csv(leaderboard)))
    f1 = {row["model"]: float(row["accuracy"]) for row in rows if row["name"] == "multi3drefer f1@0.5"}
    assert f1 == {"oracle (given objects)": 1, "denier (given objects)": 0.3333}
    changes = json.loads(format_comparison_json(comparison))["official_metrics"]
    assert len(changes) == 2 + 2 + 4 + 3 + 1 + 3
    for change in changes:
        assert change["difference"]["value"] == pytest.approx(change["after"]["value"] - change["before"]["value"])


def test_check_and_rescore_accept_scannet_runs(runs):
    oracle, always_no = runs
    assert not check_run(oracle.folder, oracle, floors=["scannet=99%"]).failed
    assert check_run(oracle.folder, always_no, floors=["scan2cap=50%"]).failed
    rescored, changed = rescore(oracle.folder)
    assert (rescored.summary["tasks"], changed) == (oracle.summary["tasks"], 0)


def test_scans_without_geometry_require_blind_run_or_baseline(data, tmp_path):
    model = FakeAdapter(lambda request: "yes")
    with pytest.raises(DataUnavailableError, match=r"no mesh or points to show.*--blind"):
        evaluate(model, "pope_3d", data=data, output=tmp_path / "sighted", quiet=True)
    assert not model.requests
    for name, options in (("blind", {"model": model, "blind": True}), ("baseline", {"model": "baseline:yes"})):
        run = evaluate(tasks="pope_3d", data=data, output=tmp_path / name, quiet=True, **options)
        assert run.summary["tasks"]["pope_3d"]["metrics"]["popular_f1"]["value"] == pytest.approx(2 / 3)


def test_image_model_and_scene_model_get_same_items(scanned, tmp_path):
    image_model, scene_model = (
        build_oracle_adapter("scanrefer", None, data=scanned),
        build_scene_adapter("scanrefer", scanned, name="reader"),
    )
    image_run, scene_run = (
        evaluate(model, "scanrefer", data=scanned, output=tmp_path / model.identity["name"], quiet=True)
        for model in (image_model, scene_model)
    )
    assert [len(model.requests[0].frames) for model in (image_model, scene_model)] == [4, 0]
    assert {(sample.correct, sample.facets["views"]) for sample in image_run.samples["scanrefer"]} == {(True, "marked")}
    assert compare(image_run, scene_run).overall.n == 5


def test_stock_lm_eval_returns_same_metrics(scanned, tmp_path):
    from lm_eval import simple_evaluate
    from lm_eval.tasks import TaskManager

    from pgt_bench.harness.model import HarnessModel
    from pgt_bench.registry import tasks_folder

    model = build_oracle_adapter("scannet", None, lambda item: item.answer.target.replace("green", "red"), data=scanned)
    manager = TaskManager(include_path=str(tasks_folder()), include_defaults=False, metadata={"pgt_data": str(scanned)})
    results = simple_evaluate(HarnessModel(model), tasks=["scannet"], task_manager=manager, bootstrap_iters=0)[
        "results"
    ]
    run = evaluate(model, "scannet", data=scanned, output=tmp_path, quiet=True)
    for name, task in run.summary["tasks"].items():
        assert {metric: results[name][f"{metric},none"] for metric in task["metrics"]} == get_values(task["metrics"])
    assert 0 < results["scan2cap"]["bleu_4@0.5,none"] < 1


def test_detected_box_is_correct_under_its_own_id(data):
    """The table is the 17th proposal, after empty ones, and no file says so."""
    empty = ((0, 0, 0), (0, 0, 0))
    half_a_chair = ((2.2, 1, 0.2), (0.5, 0.5, 0.4))  # IoU 4/9
    boxes = write_detections(data / "detector.json", [*[empty] * 17, FURNITURE[1][1:], half_a_chair])
    items = load_scannet_items("scanrefer", data, scenes=boxes)
    assert {item.answer.target for item in items if "-1-" in item.id} == {"<OBJ017>."}
    assert compute_scores(items).items() >= {"acc@0.25": 0.6, "acc@0.5": 0.4}.items()
    assert compute_scores(items, lambda item: "<OBJ001>.")["acc@0.25"] == 0
    training_items = load_scannet_items("scanrefer", data, "train", boxes)
    assert [item.answer.target for item in training_items] == ["<OBJ017>."] * 2
    captions = {item.id[-1]: item for item in load_scannet_items("scan2cap", data, scenes=boxes)}
    assert "<OBJ017>" in captions["1"].question
    assert [captions[key].answer.details["iou"] for key in "134"] == [1, pytest.approx(4 / 9, abs=1e-5), 0]


def test_oracle_replies_are_not_diagnosed_as_confusions(data, tmp_path):
    """The detector misses the refrigerator in every room, and the answers are capitalized as targets are."""
    rooms = [f"scene01{number:02d}_00" for number in range(30)]
    write_split(data, "val", rooms)
    write_json(data / "scannet_all_objects.json", dict.fromkeys(rooms, build_object_entries()))
    detections = [scene_object | {"score": 1} for scene_object in build_object_entries()[:4]]
    boxes = write_json(data / "detector.json", dict.fromkeys(rooms, detections))
    model = build_scene_adapter("scanrefer,sqa3d", data, scenes=boxes)
    run = evaluate(model, "scanrefer,sqa3d", data=data, scenes=boxes, output=tmp_path / "run", quiet=True)
    diagnosis = diagnose(run)
    assert [finding for finding in diagnosis.findings if finding.topic == "confusion"] == []
    assert set(diagnosis.tasks["sqa3d"].answers.answers) == {"monitor", "two"}
    assert any(warning.startswith("30 of 150 questions") for warning in run.summary["tasks"]["scanrefer"]["remarks"])


def test_box_is_captioned_only_for_best_matching_object(data):
    over_both_chairs = ((2.1, 1.5, 0.45), (0.7, 1.5, 0.9))
    items = load_scannet_items("scan2cap", data, scenes=write_detections(data / "detector.json", [over_both_chairs]))
    assert {item.id[-1] for item in items if item.answer.details["iou"]} == {"3"}


def test_runs_on_other_boxes_are_not_comparable(data, runs, tmp_path):
    boxes = write_detections(data / "detector.json", [row[1:] for row in FURNITURE])
    detected = evaluate("baseline:first", "scanrefer", data=data, scenes=boxes, output=tmp_path / "run", quiet=True)
    with pytest.raises(NotComparableError, match="--scenes"):
        compare(runs[0], detected)


def test_boxes_and_mesh_in_different_frames_are_rejected(data):
    import trimesh

    translation = trimesh.transformations.translation_matrix((-4, -4, 0))
    scan = write_scan(data, VAL[0], *build_furniture_mesh(), dict(enumerate(row[0] for row in FURNITURE)), translation)
    boxes = write_detections(data / "detector.json", [row[1:] for row in FURNITURE])
    assert compute_scores(load_scannet_items("scanrefer", data, scenes=boxes))["acc@0.5"] == 1
    (scan / f"{VAL[0]}.txt").unlink()
    unaligned = shutil.copytree(data, data.with_name("unaligned"))
    with pytest.raises(InputError, match=rf"do not line up.*{VAL[0]}\.txt"):
        load_scannet_items("scanrefer", unaligned, scenes=unaligned / boxes.name)


@pytest.mark.parametrize("task", TRAINABLE)
def test_training_rows_are_about_training_scans(data, task):
    assert {item.scene.name for item in load_scannet_items(task, data, "train")} == set(TRAIN)
    assert {item.scene.name for item in load_scannet_items(task, data)} == set(VAL)


@pytest.mark.parametrize("with_list", [True, False])
@pytest.mark.parametrize("task", [task for task in TASKS if task not in ("nr3d", "sr3d")])
def test_renamed_test_file_is_not_trained_on(data, task, with_list):
    for file in [*data.glob("*_val.json"), *data.glob("*_test_*.json")]:
        shutil.copy(file, data / file.name.replace("_val", "_train").replace("_test", "_train"))
    if not with_list:
        (data / "scannetv2_val.txt").unlink()
    with pytest.raises(DataUnavailableError, match=r"never trained on|no training set"):
        load_scannet_items(task, data, "train")


def test_test_named_files_and_val_rescans_are_not_trained_on(data):
    (data / "ScanRefer_filtered_train.json").rename(data / "ScanRefer_filtered_trainval.json")
    (data / "nr3d.csv").rename(data / "nr3d_test.csv")
    for task in ("scanrefer", "nr3d"):
        with pytest.raises(DataUnavailableError, match="Put "):
            load_scannet_items(task, data, "train")
    (data / "scannetv2_val.txt").write_text("scene0003_01\n")
    with pytest.raises(DataUnavailableError, match="never trained on"):
        load_scannet_items("scanqa", data, "train")


def test_probes_do_not_train_on_val_scans(scanned):
    with pytest.raises(DataUnavailableError, match="only ScanNet's val rooms"):
        find_task("hope").open("train", scenes=scanned / "scans")


def test_partial_3d_pope_copy_uses_available_subset(data):
    for subset in POPE_SETS[1:]:
        (data / f"{subset}_template_1.json").unlink()
    assert {item.stratum for item in load_scannet_items("pope_3d", data)} == {"random"}


def test_duplicate_object_resolves_under_either_id(data):
    boxes = json.loads((data / "scannet_all_objects.json").read_text())
    write_json(data / "scannet_all_objects.json", {VAL[0]: [*boxes[VAL[0]], boxes[VAL[0]][0] | {"id": 32}]})
    row = {"scene_id": VAL[0], "object_id": "32", "object_name": "table", "ann_id": "0", "description": "a table"}
    write_json(data / "ScanRefer_filtered_val.json", [row])
    (item,) = load_scannet_items("scanrefer", data)
    assert (item.answer.target, len(item.scene.objects)) == ("<OBJ001>.", 7)


REAL_SIZES = {"scanrefer": 1000, "nr3d": 7485, "sr3d": 4122, "scan2cap": 808, "scanqa": 4675, "sqa3d": 3519}


@pytest.mark.parametrize("task", REAL_SIZES)
def test_real_file_targets_get_perfect_scores(shared_data, task):
    items = load_scannet_items(task, shared_data)
    assert len({item.id for item in items}) == REAL_SIZES[task]
    scores = {name: value for name, value in compute_scores(items).items() if "cider" not in name}
    assert scores == pytest.approx(dict.fromkeys(scores, 1))
    if task == "sqa3d":
        kinds = Counter(item.facets["question"] for item in items)
        assert kinds == {"what": 1147, "is": 652, "how": 465, "can": 338, "which": 351, "other": 566}


def test_real_detector_has_known_accuracy_ceiling(shared_data):
    items = load_scannet_items(
        "scanrefer", shared_data, scenes=shared_data / "scannet/objects/predicted_boxes_3dgrand.json"
    )
    assert compute_scores(items).items() >= {"acc@0.25": 0.81, "acc@0.5": 0.598}.items()


def test_leo_replies_reproduce_published_3d_pope_counts(shared_data):
    replies = {}
    for subset in POPE_SETS:
        path = shared_data / f"scannet/3d_pope/leo-sft_noact_scannet200_{subset}_template_1.json"
        (rows,) = json.loads(path.read_text()).values()
        replies |= {(subset, row["scene_id"], row["instruction"]): row["response"] for row in rows}
    items = load_scannet_items("pope_3d", shared_data)
    samples = [
        grade_item("pope_3d", item, Reply("", replies[item.stratum, item.scene.name, item.question]), "", 0, ())
        for item in items
    ]
    counts = Counter((sample.stratum, sample.parsed, sample.target) for sample in samples)
    cells = ("yes", "yes"), ("yes", "no"), ("no", "no"), ("no", "yes")
    assert [[counts[subset, *cell] for cell in cells] for subset in POPE_SETS] == [
        *([843, 706, 151, 14], [843, 793, 64, 14], [844, 805, 52, 13])
    ]
    scores = get_values(compute_task_metrics(samples))
    assert [scores[f"{subset}_f1"] for subset in POPE_SETS] == pytest.approx([0.70075, 0.67629, 0.67358], abs=1e-5)
    assert scores["random_yes_share"] == pytest.approx(0.903734, abs=1e-6)
    assert build_prompt(items[0]).endswith("room?\nAnswer yes or no.")
