import random

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from PIL import Image
from transformers import EarlyStoppingCallback, Trainer, TrainerCallback, TrainingArguments

import pgt_bench
from pgt_bench import callback as callback_module
from pgt_bench.adapter_registry import open_adapter
from pgt_bench.errors import InputError, RunStoppedError
from tests.support.fake_adapter import write_color_items
from tests.support.tiny_models import build_tiny_model

pytestmark = pytest.mark.model

METRIC = "eval_colours_target_probability"
ARGUMENTS = {"max_steps": 3, "logging_steps": 1, "per_device_train_batch_size": 1, "learning_rate": 0.01}
ARGUMENTS |= {"use_cpu": True, "disable_tqdm": True, "report_to": [], "save_strategy": "no"}
EVERY_STEP = {"eval_strategy": "steps", "eval_steps": 1}


class LogRecorder(TrainerCallback):
    def __init__(self):
        self.rows = []

    def on_log(self, args, state, control, logs, **_):
        self.rows.append({**logs, "step": state.global_step})


@pytest.fixture
def items(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_color_items(tmp_path, 3)


def build_trainer(callbacks, **arguments):
    model, processor = build_tiny_model("qwen2_5_vl")
    model = get_peft_model(model, LoraConfig(r=2, target_modules=["q_proj"], lora_dropout=0.3))
    rows = [{"input_ids": [start, 5, 6, 7], "labels": [start, 5, 6, 7]} for start in range(4)]
    return Trainer(
        model,
        TrainingArguments("out", **ARGUMENTS | arguments),
        train_dataset=rows,
        eval_dataset={"first": rows[:1], "second": rows[1:2]},
        processing_class=processor,
        callbacks=callbacks,
    )


def list_logged(rows, key):
    return [(row["step"], row[key]) for row in rows if key in row]


def test_losses_modes_and_random_state_are_unchanged(items, monkeypatch):
    def draw_and_evaluate(*arguments, **options):
        random.random(), np.random.rand(), torch.rand(1)
        return pgt_bench.evaluate(*arguments, **options)

    def train(callbacks):
        trainer = build_trainer(callbacks, save_strategy="steps", save_steps=1, save_only_model=True)
        trainer.train()
        modes = [module.training for module in trainer.model.modules()]
        draws = random.random(), np.random.rand(), torch.rand(1).item()
        return list_logged(trainer.state.log_history, "loss"), modes, draws

    callback = pgt_bench.EvalCallback(items, max_tokens=2)
    monkeypatch.setattr(callback_module, "evaluate", draw_and_evaluate)
    assert train([callback]) == train([])
    assert [run.folder.as_posix() for run in callback.runs] == [f"out/_pgt_bench/checkpoint-{n}" for n in (1, 2, 3)]


def test_metrics_reach_loggers_and_select_best_model(items):
    recorder, callback = LogRecorder(), pgt_bench.EvalCallback(items, likelihood=True)
    selection = {"metric_for_best_model": METRIC, "load_best_model_at_end": True, "save_strategy": "steps"}
    stopping = EarlyStoppingCallback(5, early_stopping_threshold=1)
    trainer = build_trainer([recorder, stopping, callback], **EVERY_STEP, **selection, save_steps=1)
    trainer.train()
    scores = dict(logged := list_logged(recorder.rows, METRIC))
    assert logged == list_logged(trainer.state.log_history, METRIC) and len(logged) == len(set(scores.values())) == 3
    assert stopping.early_stopping_patience_counter > 0
    assert trainer.state.best_model_checkpoint == f"out/checkpoint-{max(scores, key=scores.get)}"
    assert trainer.evaluate()[METRIC] == max(scores.values())
    assert [run.folder.name for run in callback.runs] == ["checkpoint-1", "checkpoint-2", "checkpoint-3", "final"]


def test_stopped_evaluation_does_not_stop_training(items, monkeypatch):
    def stop_run(*_):
        raise RunStoppedError("out of memory")

    monkeypatch.setattr(pgt_bench.EvalCallback, "_score_model", stop_run)
    assert build_trainer([pgt_bench.EvalCallback(items)], **EVERY_STEP, max_steps=2).train().global_step == 2


def test_invalid_input_is_reported_before_first_step(items):
    with pytest.raises(InputError, match="no option `limt`"):
        pgt_bench.EvalCallback(items, limt=1)
    tokenizer = build_tiny_model("qwen2_5_vl")[1].tokenizer
    for tasks, processor, message in (("pgt_cuont", None, "Unknown task"), (items, tokenizer, "`processor=`")):
        trainer = build_trainer([pgt_bench.EvalCallback(tasks, processor=processor)])
        with pytest.raises(InputError, match=message):
            trainer.train()
        assert trainer.state.global_step == 0


def test_trl_losses_are_unchanged_in_mixed_precision(items):
    trl = pytest.importorskip("trl")
    from datasets import Dataset

    messages = [{"role": role, "content": "red"} for role in ("user", "assistant")]
    rows = Dataset.from_list([{"messages": messages, "images": [Image.new("RGB", (32, 32), "red")]}] * 2)

    def train(callbacks):
        model, processor = build_tiny_model("smolvlm")
        config = trl.SFTConfig("out", **ARGUMENTS | EVERY_STEP, bf16=True, max_length=None)
        datasets = {"train_dataset": rows, "eval_dataset": rows}
        trainer = trl.SFTTrainer(model, config, processing_class=processor, callbacks=callbacks, **datasets)
        trainer.train()
        return trainer.state.log_history

    history = train([pgt_bench.EvalCallback(items, max_tokens=2)])
    assert [step for step, _ in list_logged(history, "eval_pgt_bench_accuracy")] == [1, 2, 3]
    assert list_logged(history, "loss") == list_logged(train([]), "loss")


@pytest.mark.parametrize(
    ("family", "expected"),
    [("smolvlm", {"do_image_splitting": True}), ("qwen2_5_vl", {"min_pixels": 256, "max_pixels": 2048})],
)
def test_model_in_memory_records_processor_settings(family, expected, items):
    model, processor = build_tiny_model(family)
    for _ in range(2):  # the second call resumes
        run = pgt_bench.evaluate(model, items, processor=processor, max_tokens=1, output="run")
        assert run.summary["model"]["processor"] == expected
    released = open_adapter(model, "hf", None, {}, processor)
    released.model_details = None  # as release 0.1.0 stored it
    stored = pgt_bench.evaluate(released, items, max_tokens=1, output="released")
    resumed = pgt_bench.evaluate(model, items, processor=processor, max_tokens=1, output="released")
    assert resumed.summary == stored.summary
