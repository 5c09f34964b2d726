"""TRL's SFTTrainer at its fastest: no gradient checkpointing, no logging, and the loss on answers only."""

import sys
import time

from datasets import Dataset, Image, List
from peft import LoraConfig
from shared import read_rows, record_measurements
from transformers import AutoModelForImageTextToText, AutoProcessor
from trl import SFTConfig, SFTTrainer

checkpoint, device, dtype, questions, sizes, tuned, questions_per_step = sys.argv[1:]
rows = [
    {
        "images": row["images"],
        "prompt": [{"role": "user", "content": row["question"]}],
        "completion": [{"role": "assistant", "content": row["answer"]}],
    }
    for row in read_rows(questions)
]
dataset = Dataset.from_list(rows).cast_column("images", List(Image()))
processor = AutoProcessor.from_pretrained(checkpoint)
seconds = {}
for size in sizes.split(","):
    settings = SFTConfig(
        per_device_train_batch_size=int(size),
        gradient_accumulation_steps=max(1, round(int(questions_per_step) / int(size))),
        num_train_epochs=1,  # the file holds every epoch
        use_cpu=device == "cpu",
        bf16=dtype == "bfloat16",
        dataloader_num_workers=0 if device == "cpu" else 8,
        gradient_checkpointing=False,
        max_length=None,
        save_strategy="no",
        report_to="none",
    )
    lora = LoraConfig.from_pretrained(tuned)
    lora.inference_mode = False
    model = AutoModelForImageTextToText.from_pretrained(checkpoint, dtype=dtype)
    trainer = SFTTrainer(model, settings, train_dataset=dataset, processing_class=processor, peft_config=lora)
    start_time = time.perf_counter()
    trainer.train()
    seconds[size] = round(time.perf_counter() - start_time, 2)
trainer.save_model("tuned")
record_measurements(by_batch_size=seconds, trained_weights=trainer.get_num_trainable_parameters())
