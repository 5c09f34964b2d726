"""One step of `transformers.Trainer`, and the evaluation by `EvalCallback` after it. Only that is `working`."""

import sys
import time

from shared import record_measurements
from transformers import AutoModelForImageTextToText, AutoProcessor, Trainer, TrainingArguments

from pgt_bench import EvalCallback


class TimedCallback(EvalCallback):
    def on_train_end(self, *arguments, **options):
        start_time = time.perf_counter()
        super().on_train_end(*arguments, **options)
        record_measurements(working=round(time.perf_counter() - start_time, 2))


checkpoint, device, dtype, limit = sys.argv[1:]
model = AutoModelForImageTextToText.from_pretrained(checkpoint, dtype=dtype).requires_grad_(False)
model.get_decoder().norm.requires_grad_(True)  # the cheapest possible step
Trainer(
    model,
    TrainingArguments("output", max_steps=1, save_strategy="no", report_to="none", use_cpu=device == "cpu"),
    train_dataset=[{"input_ids": [10, 11, 12], "labels": [10, 11, 12]}],
    processing_class=AutoProcessor.from_pretrained(checkpoint),
    callbacks=[TimedCallback("pgt_relation", limit=int(limit))],
).train()
