"""Helpers for the runners. They do not import pgt_bench, which a peer's venv may lack."""

import json
import time
from pathlib import Path


def record_measurements(**measurement):
    path = Path("notes.json")
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | measurement))


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def load_images(row):
    from PIL import Image

    return [Image.open(path).convert("RGB") for path in row["images"]]


def build_messages(row):
    parts = [{"type": "image", "url": image} for image in load_images(row)]
    return [{"role": "user", "content": [*parts, {"type": "text", "text": row["prompt"]}]}]


def build_prompt(row):
    return "<image>" * len(row["images"]) + row["prompt"]


def write_task(questions, lines):
    """Write a task for either harness. `lines` are the YAML lines specific to one."""
    Path("tasks").mkdir()
    Path("tasks/shared.py").write_text(Path(__file__).read_text())  # `!function` looks beside the YAML file
    dataset = json.dumps({"data_files": {"test": questions}})
    Path("tasks/questions.yaml").write_text(
        f"task: questions\ndataset_path: json\ndataset_kwargs: {dataset}\ntest_split: test\n"
        "output_type: generate_until\ndoc_to_target: target\n"
        "metric_list: [{metric: exact_match, aggregation: mean, higher_is_better: true}]\n" + "\n".join(lines)
    )


def time_generation(model_class, batch_sizes, questions):
    """Patch `model_class.generate_until` to record its time at each batch size, and its replies."""
    generate, rows = model_class.generate_until, read_rows(questions)

    def call_timed(model, requests, **options):
        if len(batch_sizes) > 1:
            generate(model, requests[:1], **options)  # warm-up, excluded from the first size's time
        seconds = {}
        for size in batch_sizes:
            if size != "auto":
                model.batch_size_per_gpu = int(size)
            start_time = time.perf_counter()
            replies = generate(model, requests, **options)
            seconds[size] = round(time.perf_counter() - start_time, 2)
        texts = [getattr(reply, "text", reply) for reply in replies]
        names = [rows[request.doc_id]["id"] for request in requests]
        record_measurements(by_batch_size=seconds, replies=dict(zip(names, texts, strict=True)))
        return replies

    model_class.generate_until = call_timed
