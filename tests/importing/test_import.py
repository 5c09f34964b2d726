"""`pgt-bench import`, on files in each tool's format."""

import csv
import json
from base64 import b64encode
from random import Random

import pytest

from pgt_bench import compare, evaluate, load_run
from pgt_bench.comparison.leaderboard import build_leaderboard
from pgt_bench.errors import InputError
from tests.support.fake_adapter import COLORS, read_rows, write_color_items, write_rows
from tests.support.run_builders import invoke_cli
from tests.support.suite_files import create_image_bytes

ITEM_COUNT = 8
QUESTION = "Which colour is this?"
PROMPT = f"{QUESTION}\n" + "\n".join(f"{letter}. {color}" for letter, color in zip("ABCD", COLORS, strict=True))
TARGETS = "ABCD" * 2
REPLIES = ["A", "It is green.", "C", "A", "A", "B", "None", "D"]  # two are wrong


def build_plain_rows():
    return [{"task": "colours", "id": str(index + 1), "reply": reply} for index, reply in enumerate(REPLIES)]


def build_vlmevalkit_rows():
    options = dict(zip("ABCD", COLORS, strict=True))
    return [
        {"index": index, "question": QUESTION, **options, "answer": TARGETS[index], "prediction": reply}
        for index, reply in enumerate(REPLIES)
    ]


def build_lmms_eval_rows():
    return [
        {"doc_id": index, "target": TARGETS[index], "input": f"{PROMPT}\nAnswer directly.", "filtered_resps": reply}
        for index, reply in enumerate(REPLIES)
    ]


def build_lm_eval_rows():
    arguments = {"gen_args_0": {"arg_0": f"<image>{PROMPT}", "arg_1": {"until": []}}}
    return [
        {"doc_id": index, "doc": {"id": str(index + 1)}, "target": TARGETS[index], "arguments": arguments}
        | {"resps": [[reply]], "filtered_resps": ["[invalid]"], "filter": name}
        for name in ("strict", "flexible")
        for index, reply in enumerate(REPLIES)
    ]


def build_llava_rows():
    return [{"question_id": 10 + index, "prompt": PROMPT, "text": reply} for index, reply in enumerate(REPLIES)]


@pytest.fixture
def import_rows(tmp_path):
    """Return a function that imports one file for each list of rows, and returns the status and the output."""
    task_path = write_color_items(tmp_path, ITEM_COUNT)

    def run_import(*files, options=(), output="run", tasks=task_path):
        paths = [write_rows(tmp_path / f"replies{index}.jsonl", rows) for index, rows in enumerate(files)]
        return invoke_cli("import", *paths, "--tasks", tasks, "--model", "m", "--output", tmp_path / output, *options)

    return run_import


@pytest.mark.parametrize(
    "build_rows", [build_plain_rows, build_vlmevalkit_rows, build_lmms_eval_rows, build_lm_eval_rows, build_llava_rows]
)
def test_each_format_gives_each_item_its_reply(tmp_path, import_rows, build_rows):
    assert import_rows(build_rows()[::-1])[0] == 0
    run = load_run(tmp_path / "run")
    assert [sample.reply for sample in run.samples["colours"]] == REPLIES
    assert run.summary["tasks"]["colours"]["metrics"]["accuracy"]["value"] == 0.75


def write_table(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([list(rows[0]), *(row.values() for row in rows)])
    return path


def test_a_table_needs_no_images(tmp_path, import_rows):
    rows = build_vlmevalkit_rows()
    write_table(tmp_path / "m.tsv", [*rows, rows[0] | {"index": 1_000_000, "A": "green", "B": "red"}])  # a copy
    for path in tmp_path.glob("*.png"):
        path.unlink()
    assert import_rows(options=[tmp_path / "m.tsv"])[0] == 0
    assert [sample.reply for sample in load_run(tmp_path / "run").samples["colours"]] == REPLIES


def test_column_names_ignore_case(tmp_path, import_rows):
    assert import_rows([{key.swapcase(): cell for key, cell in row.items()} for row in build_vlmevalkit_rows()])[0] == 0
    assert [sample.reply for sample in load_run(tmp_path / "run").samples["colours"]] == REPLIES


def test_circular_copies_that_are_items_get_their_replies(tmp_path, import_rows):
    first = build_vlmevalkit_rows()[0]
    rows = [first, first | {"index": 1_000_000, "A": "green", "B": "red", "answer": "B"}]
    assert import_rows(rows, tasks=write_table(tmp_path / "rotated.tsv", rows))[0] == 0
    assert [sample.correct for sample in load_run(tmp_path / "run").samples["rotated"]] == [True, False]


def test_a_merged_pope_row_answers_each_of_its_subsets(tmp_path, import_rows):
    images = [b64encode(create_image_bytes()).decode(), "0", b64encode(create_image_bytes()).decode()]
    cells = [("dog", "Yes", "adversarial,popular,random"), ("cat", "No", "popular"), ("dog", "No", "random")]
    rows = [
        {"index": index, "question": f"Is there a {name}?", "answer": answer, "category": category}
        for index, (name, answer, category) in enumerate(cells)
    ]
    write_table(tmp_path / "POPE.tsv", [row | {"image": image} for row, image in zip(rows, images, strict=True)])
    predictions = [row | {"prediction": reply} for row, reply in zip(rows, ["Yes", "No", "Yes"], strict=True)]
    assert import_rows(predictions, tasks="pope", options=["--data", tmp_path])[0] == 0
    task = load_run(tmp_path / "run").summary["tasks"]["pope"]
    assert (task["n"], task["clusters"]) == (5, 2)
    assert [task["metrics"][name]["value"] for name in ("f1", "random_f1")] == pytest.approx([6 / 7, 2 / 3])


def test_an_import_without_images_pairs_with_a_run_that_had_them(tmp_path, import_rows):
    task_path = tmp_path / "colours.jsonl"
    direct = evaluate("baseline:first", task_path, output=tmp_path / "direct", quiet=True)
    (tmp_path / "0.png").write_bytes(create_image_bytes())
    import_rows(build_plain_rows(), output="other_image")
    with pytest.raises(InputError, match="not comparable"):
        compare(direct, tmp_path / "other_image")
    for path in tmp_path.glob("*.png"):
        path.unlink()
    import_rows(build_plain_rows())
    invoke_cli("baseline", tmp_path / "run", "--output", tmp_path / "baseline.json")
    for before, after in ("direct", "run"), ("run", "direct"), ("baseline.json", "direct"):
        comparison = compare(tmp_path / before, tmp_path / after)
        assert comparison.overall.difference["value"] == (0.5 if after == "run" else -0.5)
        assert any("lacks the images" in note for note in comparison.notes)
    write_rows(task_path, [row | {"answer": "red"} for row in read_rows(task_path)])
    import_rows(build_plain_rows(), output="other_answers")
    with pytest.raises(InputError, match="not comparable"):
        compare(direct, tmp_path / "other_answers")


def test_the_source_is_shown_wherever_the_run_is(tmp_path, import_rows):
    direct = evaluate("baseline:first", tmp_path / "colours.jsonl", output=tmp_path / "direct", quiet=True)
    imported, label = tmp_path / "run", "imported from lmms-eval: replies0.jsonl"
    assert label in import_rows(build_lmms_eval_rows())[1]
    assert label in (imported / "report.html").read_text()
    assert label in invoke_cli("compare", direct.folder, imported)[1]
    assert compare(direct, imported).overall.difference["value"] == 0.5
    invoke_cli("baseline", imported, "--output", tmp_path / "baseline.json")
    assert label in invoke_cli("check", tmp_path / "baseline.json", direct.folder)[1]
    (table,) = build_leaderboard(tmp_path).tables
    assert [row.entry.label for row in table.rows] == ["m (imported)", "baseline:first"]
    assert table.notes == ["m (imported): Imported from lmms-eval: replies0.jsonl."]


@pytest.mark.parametrize(
    ("build_rows", "change"),
    [
        (build_plain_rows, {"reply": None}),
        (build_plain_rows, {"error": "timeout"}),
        (build_vlmevalkit_rows, {"prediction": "Failed to obtain answer via API."}),
        (build_lmms_eval_rows, {"filtered_resps": ""}),
    ],
)
def test_a_failed_call_is_an_error_until_a_retry_is_imported(tmp_path, import_rows, build_rows, change):
    rows = build_rows()
    failed = [*rows[:2], rows[2] | change, *rows[3:]]
    status, output = import_rows(failed)
    assert status == 3
    assert "line 3: the call failed" in output
    assert "metrics" not in load_run(tmp_path / "run").summary["tasks"]["colours"]
    assert import_rows(failed, [rows[2]])[0] == 0


@pytest.mark.parametrize("build_rows", [build_plain_rows, build_vlmevalkit_rows, build_lmms_eval_rows])
@pytest.mark.parametrize("index", [0, 7])
def test_a_missing_row_is_named(tmp_path, import_rows, build_rows, index):
    rows = build_rows()
    del rows[index]
    status, output = import_rows(rows)
    assert status == 3
    assert f"no row for item '{index + 1}'" in output
    status, output = import_rows(rows, options=["--allow-missing"])
    assert (status, "colours (partial)" in output) == (0, True)
    replies = [sample.reply for sample in load_run(tmp_path / "run").samples["colours"]]
    assert replies == REPLIES[:index] + REPLIES[index + 1 :]


@pytest.mark.parametrize(
    ("build_rows", "change", "message"),
    [
        (build_plain_rows, {"id": "2"}, "line 3 repeats item '2' of colours, from"),
        (build_plain_rows, {"id": "99"}, "line 3 (task 'colours', id '99') matches no item"),
        (build_plain_rows, {"reply": ["A", "B"]}, "line 3: the reply must be one text"),
        (build_vlmevalkit_rows, {"index": 1, "answer": "B"}, "line 3 repeats item '2'"),
        (build_vlmevalkit_rows, {"question": "How many?"}, "line 3 is not item '3' of colours: its question is"),
        (build_vlmevalkit_rows, {"A": "green", "B": "red"}, "its options differ"),
        (build_vlmevalkit_rows, {"answer": "D"}, "its answer is 'D', and the item's is 'C'"),
        (build_lmms_eval_rows, {"input": f"{QUESTION} A. green B. red C. blue D. yellow"}, "its options differ"),
    ],
)
def test_a_repeated_or_mismatched_row_is_named(tmp_path, import_rows, build_rows, change, message):
    rows = build_rows()
    rows[2] |= change
    status, output = import_rows(rows)
    assert status == 2
    assert message in output
    assert not (tmp_path / "run").exists()


def test_trust_ids_accepts_another_wording(import_rows):
    rows = [row | {"question": "Name the colour."} for row in build_vlmevalkit_rows()]
    assert "add --trust-ids" in import_rows(rows)[1]
    assert import_rows(rows, options=["--trust-ids"])[0] == 0


def test_other_files_replace_a_run_only_with_overwrite(tmp_path, import_rows):
    changed = [row | {"reply": "A"} for row in build_plain_rows()]
    assert [import_rows(build_plain_rows())[0] for _ in range(2)] == [0, 0]
    assert import_rows(changed)[0] == 2
    assert import_rows(changed, options=["--overwrite"])[0] == 0
    assert {sample.reply for sample in load_run(tmp_path / "run").samples["colours"]} == {"A"}


def test_overwrite_keeps_a_run_with_other_tasks(tmp_path, import_rows):
    direct = evaluate("baseline:first", "pgt_relation", limit=2, output=tmp_path / "run", quiet=True)
    status, output = import_rows(build_plain_rows(), options=["--overwrite"])
    assert (status, "has scores of pgt_relation too" in output) == (2, True)
    assert load_run(direct.folder).summary == direct.summary


def test_an_unknown_format_names_the_columns(import_rows):
    status, output = import_rows([{"key": 1, "output": "A"}])
    assert (status, "has the columns key, output" in output) == (2, True)


def test_a_generated_tasks_samples_are_imported_without_its_limit(tmp_path, import_rows):
    options = {"circular": True, "temperature": 1, "repeats": 2}
    direct = evaluate("baseline:random", "pgt_relation", limit=6, output=tmp_path / "direct", quiet=True, **options)
    flags = ["--circular", "--temperature=1", "--repeats=2"]
    assert import_rows(read_rows(direct.folder / "samples.jsonl"), tasks="pgt_relation", options=flags)[0] == 0
    assert load_run(tmp_path / "run").summary["tasks"] == direct.summary["tasks"]


def test_an_edition_that_lacks_questions_is_aligned(tmp_path, import_rows):
    names = [f"thing{Random(index).randrange(10**6)}" for index in range(150)]
    names[41] = names[40]  # one of these two is absent, and the file cannot show which
    items = [{"image": "0.png", "question": f"Is a {name} in the image?", "answer": "yes"} for name in names]
    retained = [index for index in range(150) if index not in (7, 40, 90)]
    rows = [
        {"question_id": number, "prompt": f"Is a {names[index]} in the imange?", "text": f"Yes, {index + 1}"}
        for number, index in enumerate(retained, 1)
    ]
    rows[60]["prompt"] = "Is a replaced object in the image?"
    assert import_rows(rows, tasks=write_rows(tmp_path / "things.jsonl", items))[0] == 0
    run = load_run(tmp_path / "run")
    assert run.summary["tasks"]["things"]["partial"]
    assert len(run.samples["things"]) == 145
    assert all(sample.reply == f"Yes, {sample.id}" for sample in run.samples["things"])


@pytest.mark.rendering
def test_real_files_give_the_published_scores(tmp_path, shared_data):
    def import_metrics(pattern, tasks):
        files, output = (shared_data / "predictions").glob(pattern), tmp_path / tasks
        assert (
            invoke_cli("import", *files, "--tasks", tasks, "--data", shared_data, "--model", "m", "--output", output)[0]
            == 0
        )
        return {
            name: task["metrics"] for name, task in json.loads((output / "summary.json").read_text())["tasks"].items()
        }

    accuracies = [metrics["accuracy"]["value"] for metrics in import_metrics("*.xlsx", "cvbench").values()]
    assert accuracies == pytest.approx([0.7887, 0.8858], abs=0.002)
    pope = import_metrics("pope*", "pope")["pope"]
    scores = [pope[f"{subset}_f1"]["value"] for subset in ("random", "popular", "adversarial")]
    assert scores == pytest.approx([0.871, 0.862, 0.845], abs=0.001)
