import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from peft import PeftModel
from pgt_bench.model_adapters.common.lora import find_part_ignored_by_vllm
from PIL import Image
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForImageTextToText, AutoProcessor

import pgt_bench
from pgt_bench.adapter_registry import open_adapter, open_trainable
from pgt_bench.errors import InputError, RunStoppedError
from pgt_bench.pictures.loading import build_loaded_image
from pgt_bench.training import loop
from pgt_bench.training.batches import Batch, BatchSequence
from pgt_bench.training.distributed import DistributedContext
from pgt_bench.training.gradients import GradientAccumulator
from pgt_bench.training.instructions import open_instructions
from pgt_bench.training.recipe import BUILT_IN_RECIPES, Recipe, find_recipe
from pgt_bench.training.replay import read_replay_buffer, record_replay_buffer
from pgt_bench.training.schedule import build_schedule
from pgt_bench.training.task_mixture import TaskMixture
from pgt_bench.types import Reply
from pgt_bench.types.training import LoadedExample, Turn
from tests.support.fake_adapter import write_color_items
from tests.support.tiny_models import save_tiny_model
from tests.tasks.test_photos import write_dataset
from tests.training.test_mixing import write_llava_file

pytestmark = pytest.mark.model

SMALL_RECIPE = {
    "tasks": {"pgt_relation": 1},
    "examples": 8,
    "batch": 4,
    "micro_batch": 4,
    "epochs": 3,
    "learning_rate": 0.01,
    "checkpoint_minutes": 0,
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return str(save_tiny_model("smolvlm", tmp_path_factory.mktemp("base")))


@pytest.fixture(autouse=True)
def short_replies(monkeypatch):
    """A random model never ends a reply."""
    monkeypatch.setattr("pgt_bench.runs.runner.TOKEN_LIMITS", (4,))
    monkeypatch.setattr("pgt_bench.runs.runner.get_next_token_limit", lambda *_: None)


def fit_tiny_model(base, directory, inject_error=None, **changes):
    recipe = Recipe(**SMALL_RECIPE | changes)
    torch.manual_seed(0)
    model = open_trainable(base, {"dtype": "float32"}, recipe.tuning)
    if inject_error:
        calls, loss = iter(range(99)), model.compute_loss
        model.compute_loss = lambda examples: inject_error() * loss(examples) if next(calls) == 3 else loss(examples)
    directory.mkdir(exist_ok=True)
    return loop.fit_model(model, build_schedule(recipe, 0), recipe, directory, quiet=True), model


def raise_interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_training_lowers_the_loss_and_resumes_exactly(base, tmp_path, optimizer):
    losses, uninterrupted = fit_tiny_model(base, tmp_path / "unbroken", optimizer=optimizer)
    assert sum(losses[-2:]) < sum(losses[:2])
    with pytest.raises(KeyboardInterrupt):
        fit_tiny_model(base, tmp_path / "broken", raise_interrupt, optimizer=optimizer)
    resumed_losses, resumed = fit_tiny_model(base, tmp_path / "broken", optimizer=optimizer)
    assert resumed_losses == losses
    torch.testing.assert_close(resumed.module.state_dict(), uninterrupted.module.state_dict(), rtol=0, atol=0)


def test_stage_that_resets_the_optimizer_depends_only_on_the_earlier_weights(base, tmp_path):
    stages = [{"epochs": 1}, {"epochs": 1, "reset_optimizer": True}]
    expected, _ = fit_tiny_model(base, tmp_path / "unbroken", stages=stages)
    fit_tiny_model(base, tmp_path / "extended", stages=stages[:1])
    path = tmp_path / "extended" / loop.CHECKPOINT_FILE
    save_file({key: value.clone() for key, value in load_file(path).items() if not key.startswith("optimiser/")}, path)
    assert fit_tiny_model(base, tmp_path / "extended", stages=stages)[0] == expected
    assert fit_tiny_model(base, tmp_path / "kept", stages=stages[:1] * 2)[0] != expected


def test_gradient_accumulation_and_checkpointing_preserve_losses(base, tmp_path):
    split, _ = fit_tiny_model(base, tmp_path / "split", micro_batch=3, tuning={"gradient_checkpointing": True})
    assert split == pytest.approx(fit_tiny_model(base, tmp_path / "whole")[0], rel=1e-3)


def fit_with_memory_errors(base, directory, error_count, error):
    """The first `error_count` passes fail after their backward pass has added its gradients."""
    recipe, sizes = Recipe(**SMALL_RECIPE | {"epochs": 1}), []
    torch.manual_seed(0)
    model = open_trainable(base, {"dtype": "float32"}, recipe.tuning)
    compute_loss = model.compute_loss

    def compute_loss_or_fail(examples):
        sizes.append(len(examples))
        if len(sizes) <= error_count:
            compute_loss(examples).backward()
            raise error
        return compute_loss(examples)

    model.compute_loss = compute_loss_or_fail
    return loop.fit_model(model, build_schedule(recipe, 0), recipe, directory, quiet=True), sizes, model


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("MPS backend out of memory (MPS allocated")]
)
def test_out_of_memory_lowers_micro_batch_then_enables_checkpointing(base, tmp_path, error):
    expected_losses, _, _ = fit_with_memory_errors(base, tmp_path / "enough", 0, error)
    losses, sizes, model = fit_with_memory_errors(base, tmp_path / "limited", 3, error)
    assert sizes == [4, 2, 1] + [1] * 8
    assert not model.enable_gradient_checkpointing()
    assert losses == pytest.approx(expected_losses, rel=1e-4)
    with pytest.raises(RunStoppedError, match="on a single example, with gradient checkpointing"):
        fit_with_memory_errors(base, tmp_path / "exhausted", 4, error)


def test_non_finite_loss_stops_training_and_keeps_last_checkpoint(base, tmp_path):
    with pytest.raises(RunStoppedError, match="not finite at step 4"):
        fit_tiny_model(base, tmp_path, lambda: float("nan"))
    checkpoint = load_file(tmp_path / loop.CHECKPOINT_FILE)
    assert len(checkpoint["losses"]) == 3
    assert all(tensor.isfinite().all() for tensor in checkpoint.values())


@pytest.mark.parametrize("micro_batch", [1, 2])
def test_image_rejected_by_processor_is_skipped(micro_batch, tmp_path, caplog):
    model = open_trainable(
        str(save_tiny_model("qwen2_5_vl", tmp_path)), {"dtype": "float32"}, Recipe(**SMALL_RECIPE).tuning
    )
    valid, panorama = (
        LoadedExample((build_loaded_image(Image.new("RGB", size)),), ((Turn("Left?", "No"),),))
        for size in ((56, 56), (9000, 30))
    )
    accumulator = GradientAccumulator(model, model.compute_loss, micro_batch, DistributedContext())
    loss = accumulator.accumulate_gradients(Batch([panorama, valid], []), seed=0)
    assert loss == pytest.approx(model.compute_loss([valid]).item() / 2)
    assert "Skipped an example. The model's processor refuses its image" in caplog.text
    with pytest.raises(InputError, match="All examples in the batch have unreadable images"):
        accumulator.accumulate_gradients(Batch([panorama], []), seed=0)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("eval_tasks:\n- pgt\n- whatsup_z", "line 4: Unknown task 'whatsup_z'"),
        ("parameters: {gapz: [0.1]}", "line 2: None of the tasks has the parameter 'gapz'"),
        ("stages:\n- {}\n- parameters: {gaps: wide}", "line 4: pgt_relation, parameters: 'gaps'"),
    ],
)
def test_recipe_task_error_has_line_number(lines, message, tmp_path):
    (path := tmp_path / "recipe.yaml").write_text(f"tasks: {{pgt_relation: 1}}\n{lines}")
    with pytest.raises(InputError, match=message):
        find_recipe(str(path))


def test_stages_run_in_order_with_their_items_and_learning_rates():
    stages = [{"parameters": {"asked_as": {"word": 1}}, "decay_to": 1}, {"learning_rate": 0.5, "examples": 8}]
    examples = {"tasks": {"room_lessons": 1}, "parameters": {"asked_as": {"letter": 1}}, "questions": 3}
    schedule = build_schedule(Recipe(**examples, examples=4, batch=4, warmup=0, learning_rate=1, stages=stages), 0)
    batches, rates = zip(*(schedule[step] for step in range(len(schedule))), strict=True)
    assert rates == pytest.approx((1, 0.5, 0.25))
    step_questions = [
        [turn.question for example in batch.examples for (turn,) in example.conversations] for batch in batches
    ]
    assert [sum("(A)" in question for question in questions) for questions in step_questions] == [0, 12, 12]


def test_stages_share_one_pass_over_instruction_data(tmp_path):
    recipe = Recipe(**SMALL_RECIPE | {"epochs": 1}, mixing={"share": 0}, stages=[{"examples": 1}, {"examples": 3}])
    schedule = build_schedule(recipe, 0, instructions=open_instructions(write_llava_file(tmp_path, 12), None))
    examples = [[example.conversations for example in schedule[step][0].examples] for step in range(len(schedule))]
    assert list(map(len, examples)) == [3, 4, 4, 1]
    assert len({conversations for batch in examples for conversations in batch}) == 12


def test_recipe_settings_override_base_stages(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("base: laptop\nlearning_rate: 0.5\n")
    assert [stage.learning_rate for stage in find_recipe(str(path)).resolve_stages()] == [0.5] * 6
    path.write_text("base: laptop\ntasks: {room_relation: 3, pgt: 1}\nexamples: 2000\n")
    assert len(build_schedule(find_recipe(str(path)), 0)) == 500


def test_replay_marks_truncated_replies_and_is_shared_with_control(tmp_path):
    class TruncatingAdapter:
        def generate(self, requests):
            for request in requests:
                yield Reply(request.key, f" I see {len(request.frames)} pictures", cut_off=bool(request.frames))

    schedule = build_schedule(Recipe(**SMALL_RECIPE, rehearse=2), 0)
    record_replay_buffer(TruncatingAdapter(), schedule.replay_source, tmp_path / "replies.json")
    replay_buffer = read_replay_buffer(schedule.replay_source, tmp_path / "replies.json")
    spatial, control = (
        variant.attach_replay_buffer(replay_buffer)[1][0].examples for variant in (schedule, schedule.to_control())
    )
    assert len(spatial) == 6 and spatial[4:] == control[4:] and spatial[:4] != control[:4]
    answers = [{(turn.answer, turn.is_complete) for (turn,) in example.conversations} for example in spatial[4:]]
    assert answers == [{("I see 1 pictures", False)}, {("I see 0 pictures", True)}]
    assert [len(example.frames) for example in spatial[4:]] == [1, 0]
    weighted_example = read_replay_buffer(schedule.replay_source, tmp_path / "replies.json", 0.25).get_example(0)
    assert {turn.weight for (turn,) in weighted_example.conversations} == {0.25}


def test_replay_file_of_format_1_has_complete_replies(tmp_path):
    (path := tmp_path / "rehearsal.json").write_text('[{"picture": null, "turns": [["Why?", "Because."]]}]')
    ((turn,),) = read_replay_buffer(TaskMixture({"pgt": 1}), path).get_example(0).conversations
    assert (turn.question, turn.answer, turn.is_complete) == ("Why?", "Because.", True)


def test_questions_are_resampled_in_each_epoch():
    batches = BatchSequence(TaskMixture({"room_lessons": 1}), 1, 1, 2, seed=0, max_questions=4)
    first, second = (batches[epoch].examples[0] for epoch in range(2))
    assert first.frames[0].digest == second.frames[0].digest
    assert len(first.conversations) == 4 and first.conversations != second.conversations


def test_pickled_batch_sequence_builds_identical_batches():
    batches = BatchSequence(TaskMixture({"pgt": 1}), 10, 4, 2, seed=1)
    expected = [batches[step] for step in range(2, len(batches))]
    assert [len(batch.examples) for batch in expected] == [2, 4, 4, 2]
    assert list(loop._prefetch_batches(pickle.loads(pickle.dumps(batches)), 2, torch.device("meta"))) == expected


@pytest.fixture
def train(base, tmp_path):
    def run_training(changes=None, **options):
        recipe = tmp_path / "recipe.yaml"
        recipe.write_text(json.dumps(SMALL_RECIPE | (changes or {})))
        options = {
            "model_args": {"do_image_splitting": False},
            "eval_tasks": [write_color_items(tmp_path, 4)],
            **options,
        }
        return pgt_bench.train(base, tmp_path / "tuned", recipe=str(recipe), quiet=True, **options)

    return run_training


def list_replies(run):
    return [sample.reply for sample in run.samples["colours"]]


def test_train_writes_model_runs_and_reports_and_resumes(train, base, tmp_path, monkeypatch):
    result = train(control=True)
    directory, before, after = result.folder, result.change.before, result.change.after
    assert list_replies(before) != list_replies(after) != list_replies(result.beyond_control.before)
    assert before.summary["settings"] == after.summary["settings"]
    assert all(
        (directory / name).exists()
        for name in ("compare.html", "compare-control.html", "loss.png", "training/tensorboard")
    )
    card = (directory / "README.md").read_text()
    assert all(text in card for text in ("seed: 0", "learning_rate: 0.01", "colours", "Against the control"))

    assert open_adapter(directory, "hf", None, {}).identity == after.summary["model"]
    assert after.summary["model"]["processor"] == {"do_image_splitting": False}
    assert AutoProcessor.from_pretrained(directory).image_processor.do_image_splitting is False
    peft_model = PeftModel.from_pretrained(AutoModelForImageTextToText.from_pretrained(base), directory)
    in_peft = pgt_bench.evaluate(
        peft_model,
        [tmp_path / "colours.jsonl"],
        processor=AutoProcessor.from_pretrained(directory),
        output=tmp_path / "peft",
    )
    assert list_replies(in_peft) == list_replies(after)
    assert find_part_ignored_by_vllm(directory) is None

    monkeypatch.setattr(loop, "fit_model", None)
    assert train({"micro_batch": 1}, control=True).change.after.summary == after.summary
    with pytest.raises(InputError, match=r"learning_rate: 0\.01, now 0\.02"):
        train({"learning_rate": 0.02})


def test_manifest_without_default_fields_is_valid_recipe(train, base, tmp_path, monkeypatch):
    after = train().change.after
    path = tmp_path / "tuned" / "training.json"
    manifest = json.loads(path.read_text())
    del manifest["stages"], manifest["questions"], manifest["decay_to"], manifest["tuning"]["lora_dropout"]
    path.write_text(json.dumps(manifest))
    monkeypatch.setattr(loop, "fit_model", None)
    options = {"model_args": {"do_image_splitting": False}, "eval_tasks": [tmp_path / "colours.jsonl"]}
    assert pgt_bench.train(base, path.parent, recipe=str(path), **options).change.after.samples == after.samples


def test_two_ranks_match_single_rank_losses(base, tmp_path):
    changes = {"examples": 9, "epochs": 2, "model_args": {"dtype": "float32"}}  # the last batch leaves a rank idle
    (tmp_path / "recipe.yaml").write_text(json.dumps(SMALL_RECIPE | changes))
    (tmp_path / "script.py").write_text(
        "import pgt_bench, pgt_bench.runs.runner as runner\n"
        "runner.TOKEN_LIMITS, runner.get_next_token_limit = (4,), lambda *_: None\n"
        f"pgt_bench.train({base!r}, 'two', recipe='recipe.yaml', eval_tasks=[{str(write_color_items(tmp_path, 4))!r}])"
    )
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--local-addr", "127.0.0.1"]
    launcher += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    subprocess.run([*launcher, "script.py"], cwd=tmp_path, env=environment, check=True)
    events = EventAccumulator(str(tmp_path / "two" / "training" / "tensorboard")).Reload()
    single_rank_losses, _ = fit_tiny_model(base, tmp_path / "one", **changes)
    assert [event.value for event in events.Scalars("loss")] == pytest.approx(single_rank_losses, rel=1e-3)
    assert (tmp_path / "two" / "compare.html").exists()


def test_weights_that_vllm_would_ignore_are_saved_merged(train, base, tmp_path):
    mixed = {"tuning": {"connector": "full"}, "mixing": {"mode": "overlay", "share": 1}}
    directory = train(mixed, instructions=write_llava_file(tmp_path, 8)).folder
    assert not (directory / "adapter_config.json").exists()
    old, new = (AutoModelForImageTextToText.from_pretrained(source).state_dict() for source in (base, directory))
    changed = {name.split(".")[1] for name in old if not torch.equal(old[name], new[name])}
    assert changed == {"connector", "text_model"}


def test_table_is_trained_on_and_then_refused_for_evaluation(train, tmp_path):
    Image.new("RGB", (20, 20), "purple").save(tmp_path / "purple.png")
    (table := tmp_path / "mine.csv").write_text("image,question,answer\npurple.png,Which colour?,purple\n")
    directory = train({"tasks": {str(table): 1}, "examples": 2, "epochs": 1}).folder
    assert list(json.loads((directory / "training.json").read_text())["tables"]) == [str(table)]
    with pytest.raises(InputError, match="was trained on"):
        pgt_bench.evaluate(directory, [table], output=tmp_path / "run")


def test_train_rejects_non_empty_directory(train, tmp_path):
    (tmp_path / "tuned").mkdir()
    (tmp_path / "tuned" / "README.md").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        train()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lerning_rate": 1}, "Did you mean 'learning_rate'"),
        ({"tuning": {"lora_rnak": 1}}, "Did you mean 'lora_rank'"),
        ({"tuning": {"language": "frozen"}}, "frozen"),
        ({"tasks": {"whatsup_a": 1}}, "never for training"),
        ({"parameters": {"gapz": [0.1]}}, "Did you mean 'gaps'"),
        ({"examples": None}, "--instructions"),
    ],
)
def test_invalid_recipe_is_rejected_before_any_write(train, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        train(changes)
    assert not (tmp_path / "tuned").exists()


@pytest.mark.parametrize("name", BUILT_IN_RECIPES)
def test_built_in_recipes_have_valid_tasks_and_parameters(name, tmp_path):
    paths = {"coco_annotations": write_dataset(tmp_path, "train.json")} if name == "photos" else {}
    for stage in find_recipe(name).resolve_stages():
        assert TaskMixture(stage.tasks, parameters=stage.parameters, paths=paths).validate_tasks()


def test_recipe_extends_built_in_recipe(tmp_path):
    (tmp_path / "mine.yaml").write_text("base: paper\nlearning_rate: 2e-4\ntuning: {lora_rank: 4}\n")
    recipe = find_recipe(str(tmp_path / "mine.yaml"))
    assert (recipe.learning_rate, recipe.tuning.lora_rank, recipe.tuning.lora_layers, recipe.batch) == (
        2e-4,
        4,
        ("q_proj", "k_proj", "v_proj"),
        64,
    )
    assert find_recipe("control") == find_recipe("default").model_copy(update={"control": True})


def test_command_suggests_similar_recipe_name(tmp_path):
    command = [
        Path(sys.executable).with_name("pgt-train"),
        "--model",
        "smolvlm",
        "--output",
        tmp_path,
        "--recipe",
        "lapto",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, "Did you mean 'laptop'" in result.stderr) == (2, True)
