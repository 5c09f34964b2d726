"""One forward pass for each question: the vision encoder and the prefill, and no decoding. Only those are `working`."""

import sys
import time
from itertools import batched

import torch
from pgt_bench.model_adapters.hf.cpu_kernels import use_onednn
from shared import build_messages, read_rows, record_measurements
from transformers import AutoModelForImageTextToText, AutoProcessor

checkpoint, device, dtype, questions, batch_size, kernels = sys.argv[1:]
processor = AutoProcessor.from_pretrained(checkpoint, padding_side="left")
model = AutoModelForImageTextToText.from_pretrained(checkpoint, dtype=dtype, device_map=device)
if kernels == "ours":
    use_onednn(model)
rows, forward_seconds, replies = read_rows(questions), 0.0, {}
for batch in batched(rows, int(batch_size)):
    chats = [build_messages(row) for row in batch]
    images = [[part["url"] for part in chat[0]["content"][:-1]] for chat in chats]
    texts = processor.apply_chat_template(chats, add_generation_prompt=True)
    inputs = processor(text=texts, images=images, padding=True, return_tensors="pt").to(device, model.dtype)
    start_time = time.perf_counter()
    with torch.inference_mode():
        tokens = model(**inputs, logits_to_keep=1).logits.argmax(-1).tolist()
    forward_seconds += time.perf_counter() - start_time
    replies |= {row["id"]: processor.decode(token) for row, token in zip(batch, tokens, strict=True)}
record_measurements(working=round(forward_seconds, 2), replies=replies)
