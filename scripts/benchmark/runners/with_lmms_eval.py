"""lmms-eval's own command line, with what its `huggingface` model needs to give the same replies as the others."""

import sys
from importlib.metadata import version
from pathlib import Path

from lmms_eval.cli.dispatch import main
from lmms_eval.models.chat import huggingface
from shared import record_measurements, time_generation, write_task

backend, checkpoint, device, dtype, questions, sizes, max_tokens = sys.argv[1:]


class FixedDtypeModel(huggingface.AutoModelForImageTextToText):
    @classmethod
    def from_pretrained(cls, *arguments, torch_dtype, **options):  # it always asks for bfloat16
        return super().from_pretrained(*arguments, dtype=dtype, **options)


class ImageOnlyProcessor:
    """lmms-eval passes empty `videos` and `audios`, which processors reject, and pads on the right."""

    def __init__(self, *arguments, **options):
        self._processor = load_processor(*arguments, **options)

    def __getattr__(self, name):
        return getattr(self._processor, name)

    def __call__(self, *, videos, audios, **inputs):
        return self._processor(**inputs, padding_side="left")


load_processor = huggingface.AutoProcessor.from_pretrained
huggingface.AutoModel = FixedDtypeModel  # lmms-eval always falls back to AutoModel, which cannot generate
huggingface.AutoProcessor.from_pretrained = ImageOnlyProcessor
write_task(
    questions,
    [
        "doc_to_messages: !function shared.build_messages",
        "doc_to_visual: !function shared.load_images",
        "doc_to_text: prompt",
        f"generation_kwargs: {{temperature: 0, max_new_tokens: {max_tokens}}}",
    ],
)
time_generation(huggingface.Huggingface, sizes.split(","), questions)
sys.argv[1:] = [
    *("--model", backend, "--model_args", f"pretrained={checkpoint},device_map={device}", "--device", device),
    *("--include_path", "tasks", "--tasks", "questions", "--batch_size", sizes.split(",")[0]),
]
try:
    main()
finally:
    if not Path("notes.json").exists():  # it exits with 0 after a crash
        sys.exit("lmms-eval gave no replies.")
    record_measurements(version=version("lmms-eval"))
