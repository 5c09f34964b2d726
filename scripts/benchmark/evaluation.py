"""Scoring a model: pgt-bench, the other harnesses, and the model's bare passes, on the same questions."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import cast

from pgt_bench import load_run
from pgt_bench.pictures.loading import build_loaded_image
from pgt_bench.prompts import build_prompt
from pgt_bench.registry import select_tasks
from pgt_bench.runs.run_directory import find_run_directories
from pgt_bench.runs.scheduling import Selection, iterate_question_groups
from pgt_bench.types import LoadedImage
from pgt_bench.types.records import Settings

from .context import BenchmarkCase, BenchmarkContext, Measurement, Measurements, build_runner_command, read_json_file

MAX_TOKENS = 96
_CHECKPOINT_COUNT = 6
_Replies = dict[str, str]  # by question name


def _export_questions(context: BenchmarkContext, tasks: str, limit: int, circular: bool = False) -> Path:
    def iterate_rows() -> Iterator[tuple[Sequence[LoadedImage], Measurement]]:
        selections = {task.name: Selection(task.open(data=context.data), limit) for task in select_tasks(tasks)}
        for group in iterate_question_groups(selections, cast("Settings", {"circular": circular})):
            images = [build_loaded_image(picture.draw()) for picture in group[0].item.pictures]
            for question in group:
                name = f"{question.task}/{question.item.id}/{question.rotation}"
                yield images, {"id": name, "prompt": build_prompt(question.item), "target": question.item.answer.target}

    return context.export_questions(f"{tasks}-{limit}{'-circular' * circular}", iterate_rows())


def _get_peer_commands(context: BenchmarkContext) -> dict[str, list[object]]:
    peers = {"lm-eval": [*build_runner_command("with_lm_eval"), "hf-multimodal"]}
    if context.lmms_python:
        peers["lmms-eval"] = [*build_runner_command("with_lmms_eval", context.lmms_python), "huggingface"]
    if context.device != "cpu" and find_spec("vllm"):
        peers["lm-eval vllm-vlm"] = [*build_runner_command("with_lm_eval"), "vllm-vlm"]
    if unknown := set(context.peers) - peers.keys():
        raise ValueError(f"--peer {min(unknown)} is none of {', '.join(peers)}. lmms-eval needs --lmms-python.")
    return {name: peers[name] for name in context.peers or peers}


def _run_peer(
    context: BenchmarkContext, peer: str, checkpoint: Path, questions: Path, batch_sizes: Sequence[int | str]
) -> Measurement:
    sizes = ",".join(map(str, ["auto"] if "vllm" in peer else batch_sizes))  # vLLM batches for itself
    options = [checkpoint, context.device, context.dtype, questions, sizes, MAX_TOKENS]
    name = f"{questions.stem}-{checkpoint.name}-{peer}-{sizes}"
    return context.time_command(name, [*_get_peer_commands(context)[peer], *options])


def _select_batch_size(context: BenchmarkContext, peer: str) -> int | str:
    """Time each size in one process, on as many questions as the largest batch has."""
    if len(context.batch_sizes) == 1:
        return context.batch_sizes[0]
    questions = _export_questions(context, "pgt_relation", max(context.batch_sizes))
    times = _run_peer(context, peer, context.checkpoint, questions, context.batch_sizes)["by_batch_size"]
    return str(min(times, key=times.get))


def _time_peers(context: BenchmarkContext, checkpoint: Path, questions: Path, replies: _Replies) -> Measurements:
    """A peer shares no work between questions, so its working time is proportional to their number."""
    rows = sorted(read_json_file(questions), key=itemgetter("id"))
    if [row["id"] for row in rows] != sorted(replies):
        raise RuntimeError("The runners were not asked the same questions.")
    sampled_rows = rows[:: context.peer_stride]
    sample = questions.with_stem(f"{questions.stem}-stride-{context.peer_stride}")
    sample.write_text("".join(json.dumps(row) + "\n" for row in sampled_rows))
    for peer in _get_peer_commands(context):
        measurement = _run_peer(context, peer, checkpoint, sample, [_select_batch_size(context, peer)])
        [(batch_size, seconds)] = measurement.pop("by_batch_size").items()
        measurement |= _compare_replies(replies, measurement.pop("replies"))
        measurement |= {"batch_size": batch_size, "working": seconds}
        yield peer, _extrapolate(measurement, working_factor=len(rows) / len(sampled_rows))


def _extrapolate(measurement: Measurement, working_factor: float = 1, run_count: int = 1) -> Measurement:
    """Scale the working time, and then the whole process. The result keeps the measured times."""
    if working_factor * run_count == 1:
        return measurement
    working = measurement["working"] * working_factor
    seconds = measurement["seconds"] - measurement["working"] + working
    measured = {key: measurement[key] for key in ("seconds", "working")}
    factor = measurement.get("extrapolation_factor", 1) * working_factor * run_count
    scaled = {"seconds": round(run_count * seconds, 2), "working": round(run_count * working, 2)}
    return {"measured": measured} | measurement | scaled | {"extrapolation_factor": factor}


def _compare_replies(replies: _Replies, other_replies: _Replies) -> Measurement:
    same_count = sum(replies[name].strip() == reply.strip() for name, reply in other_replies.items())
    return {"same_replies": same_count, "compared_replies": len(other_replies)}


def _time_pgt_bench(
    context: BenchmarkContext, model: Path, tasks: str, limit: int, *flags: str, kernels: str = "stock"
) -> tuple[Measurement, _Replies]:
    """The counts and the replies of a sweep are those of its first checkpoint."""
    name = f"{tasks}-{limit}{''.join(flags)}-{model.name}-pgt-bench-{kernels}"
    options = ["--model", model, "--model-arg", f"dtype={context.dtype}", "--tasks", tasks, "--limit", limit, *flags]
    options += ["--output", "run", *([] if "--likelihood" in flags else ["--max-tokens", MAX_TOKENS])]
    options += ["--data", context.data] if context.data else []
    options += ["--model-arg", "device=cpu"] if context.device == "cpu" else []
    measurement = context.time_command(name, [*build_runner_command("with_pgt_bench"), "score", kernels, *options])
    run = load_run(find_run_directories(context.get_work_directory(name))[0])
    samples = [sample for task in run.samples.values() for sample in task]
    image_digests = [digest for sample in samples for digest in sample.pictures]
    counts = {"requests": len(samples), "pictures_shown": len(image_digests), "pictures": len(set(image_digests))}
    replies = {f"{sample.task}/{sample.id}/{sample.rotation}": sample.reply for sample in samples}
    return measurement | counts | {"input": f"`{tasks} --limit {limit}`"}, replies


def measure_against_peers(tasks: str, circular: bool, context: BenchmarkContext, limit: int) -> Measurements:
    reference, replies = _time_pgt_bench(context, context.checkpoint, tasks, limit, *["--circular"] * circular)
    yield "pgt-bench", reference
    yield from _time_peers(context, context.checkpoint, _export_questions(context, tasks, limit, circular), replies)


def measure_likelihood(context: BenchmarkContext, limit: int) -> Measurements:
    scored, likeliest_answers = _time_pgt_bench(context, context.checkpoint, "leveled", limit, "--likelihood")
    generated, replies = _time_pgt_bench(context, context.checkpoint, "leveled", limit)
    if likeliest_answers.keys() != replies.keys():
        raise RuntimeError("--likelihood did not score the same items.")
    yield from {"pgt-bench `--likelihood`": scored, "pgt-bench, generating": generated}.items()


def write_lora_checkpoints(context: BenchmarkContext) -> Path:
    """Return a directory with `trainer/checkpoint-N`, and with the first one in `merged`, which any peer can load."""
    context.time_command("lora", [*build_runner_command("make_checkpoints"), context.checkpoint, _CHECKPOINT_COUNT])
    return context.get_work_directory("lora")


def measure_sweep(context: BenchmarkContext, limit: int) -> Measurements:
    """Separate runs of equally shaped checkpoints cost the same, so one is measured and multiplied."""
    directory = write_lora_checkpoints(context)
    sweep, replies = _time_pgt_bench(context, directory / "trainer", "leveled", limit)
    yield f"pgt-bench, a sweep of {_CHECKPOINT_COUNT}", sweep
    single, single_replies = _time_pgt_bench(context, directory / "trainer" / "checkpoint-1", "leveled", limit)
    peers = _time_peers(context, directory / "merged", _export_questions(context, "leveled", limit), replies)
    for runner, measurement in chain([("pgt-bench", single | _compare_replies(replies, single_replies))], peers):
        yield f"{runner}, {_CHECKPOINT_COUNT} runs", _extrapolate(measurement, run_count=_CHECKPOINT_COUNT)


def measure_against_forward_passes(context: BenchmarkContext, limit: int) -> Measurements:
    """Compare with the lower bound: one forward pass per question, which yields only the reply's first token."""
    questions = _export_questions(context, "whatsup_a", limit)
    reference, replies = _time_pgt_bench(context, context.checkpoint, "whatsup_a", limit, kernels="ours")
    yield "pgt-bench", reference
    small, large = min(context.batch_sizes), max(context.batch_sizes)
    variants = [("bare passes", "ours", small), ("bare passes in batches", "ours", large)]
    variants += [("bare passes, stock kernels", "stock", small)] if context.device == "cpu" else []
    for label, kernels, size in variants:
        options = [context.checkpoint, context.device, context.dtype, questions, size, kernels]
        measurement = context.time_command(
            f"{questions.stem}-bare-{kernels}-{size}", [*build_runner_command("bare_passes"), *options]
        )
        first_tokens = measurement.pop("replies")
        same_count = sum(replies[row["id"]].startswith(first_tokens[row["id"]]) for row in read_json_file(questions))
        yield label, measurement | {"batch_size": size, "same_replies": same_count, "compared_replies": len(replies)}


CASES: dict[str, BenchmarkCase] = {
    "generated": (partial(measure_against_peers, "generated", False), 8, 200),
    "leveled": (partial(measure_against_peers, "leveled", False), 2, 200),
    "likelihood": (measure_likelihood, 2, 200),
    "sweep": (measure_sweep, 2, 48),
    "hallucination": (partial(measure_against_peers, "hallucination", False), 8, 200),
    "circular": (partial(measure_against_peers, "whatsup_a", True), 12, 412),
    "single": (measure_against_forward_passes, 32, 412),
    "whatsup": (partial(measure_against_peers, "whatsup_a", False), 32, 412),
}
