"""Real steps of TRL's trainers on a tiny vision model."""

import json
import pickle

import datasets
import pytest
import torch
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

from pgt_bench import compute_reward
from pgt_bench.cli.export import run_generate_command
from pgt_bench.training.dataset import MixedDataset
from tests.support.tiny_models import build_tiny_model
from tests.training.test_mixing import write_llava_file

pytestmark = pytest.mark.model


@pytest.fixture
def trainer_options(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return {
        "output_dir": str(tmp_path / "tuned"),
        "use_cpu": True,
        "bf16": False,
        "learning_rate": 0.01,
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
    }


def test_grpo_trainer_learns_from_the_reward(tmp_path, trainer_options):
    run_generate_command(tmp_path / "items", tasks="pgt_nearest", limit=4, format="grpo")
    dataset = datasets.load_dataset(str(tmp_path / "items"), split="train")
    model, processor = build_tiny_model("idefics3")
    initial_weights = model.lm_head.weight.detach().clone()
    # A random model would almost never be correct, so it samples only among the correct answers of all rows.
    letters = set(processor.tokenizer.convert_tokens_to_ids(list(dataset["answer"])))
    suppressed = [token for token in range(len(processor.tokenizer)) if token not in letters]
    config = GRPOConfig(
        max_steps=3,
        per_device_train_batch_size=8,
        num_generations=8,
        max_completion_length=1,
        temperature=20.0,
        generation_kwargs={"suppress_tokens": suppressed},
        **trainer_options,
    )
    trainer = GRPOTrainer(model, compute_reward, config, train_dataset=dataset, processing_class=processor)
    trainer.train()
    rewards = [entry["rewards/compute_reward/mean"] for entry in trainer.state.log_history if "loss" in entry]
    assert len(rewards) == 3 and 0 < sum(rewards) < 3
    assert not torch.equal(model.lm_head.weight, initial_weights)


def test_sft_trainer_takes_mixed_dataset(tmp_path, trainer_options):
    records = json.loads(write_llava_file(tmp_path, 4).read_text())
    dataset = MixedDataset(records, tmp_path, mode="overlay", share=1)
    model, processor = build_tiny_model("idefics3")
    config = SFTConfig(max_steps=2, per_device_train_batch_size=4, **trainer_options)
    trainer = SFTTrainer(model, config, train_dataset=dataset, processing_class=processor)
    [labels] = trainer.data_collator([dataset[0]])["labels"]
    supervised_text = processor.decode(labels[labels >= 0])
    assert "Wall 0." in supervised_text and "<image>" not in supervised_text and "What is it" not in supervised_text
    assert supervised_text.endswith(f"{dataset[0]['conversations'][-1]['value']}<end>")
    trainer.train()
    first_loss, second_loss = (entry["loss"] for entry in trainer.state.log_history if "loss" in entry)
    assert second_loss < first_loss


def test_mixed_dataset_supports_selection_and_pickling(tmp_path):
    dataset = MixedDataset(json.loads(write_llava_file(tmp_path, 4).read_text()), tmp_path, share=0.5)
    assert dataset.select([2, 0])[0] == pickle.loads(pickle.dumps(dataset))[2] == dataset[2]
    assert list(dataset["loss_weights"]) == [[1]] * 4
