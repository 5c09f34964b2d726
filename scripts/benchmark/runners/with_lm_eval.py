"""lm-eval's command line, with a timer around generation."""

import sys

import lm_eval.models  # noqa: F401 (registers the models)
from lm_eval.__main__ import cli_evaluate
from lm_eval.api.registry import get_model
from shared import time_generation, write_task


def main() -> None:
    backend, checkpoint, device, dtype, questions, sizes, max_tokens = sys.argv[1:]
    write_task(
        questions,
        [
            "doc_to_image: !function shared.load_images",
            "doc_to_text: !function shared.build_prompt",
            f"generation_kwargs: {{until: [], do_sample: false, max_gen_toks: {max_tokens}}}",
        ],
    )
    time_generation(get_model(backend), sizes.split(","), questions)
    engine = ",max_model_len=8192,max_images=4" if "vllm" in backend else ""
    sys.argv[1:] = [
        *("--model", backend, "--model_args", f"pretrained={checkpoint},dtype={dtype}{engine}", "--device", device),
        *(
            "--include_path",
            "tasks",
            "--tasks",
            "questions",
            "--apply_chat_template",
            "--batch_size",
            sizes.split(",")[0],
        ),
    ]
    cli_evaluate()


if __name__ == "__main__":  # the workers of `datasets` import this module again
    main()
