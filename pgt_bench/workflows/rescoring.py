"""Saves a scored run, and regrades a stored one."""

from itertools import chain
from pathlib import Path

from pgt_bench.atomic_write import write_text_atomically
from pgt_bench.runs.ownership import check_report_file, lock_directory, remove_images
from pgt_bench.runs.run_directory import REPORT_FILE, Run, load_run, write_samples, write_summary
from pgt_bench.runs.upgrade import regrade_run


def save_run(run: Run) -> Run:
    """Write the samples, summary and report. The returned run holds no samples in memory."""
    from pgt_bench.reports.run_page import render_run_page  # slow to import, and not needed before the first request

    write_samples(run.folder, chain.from_iterable(run.samples[name] for name in run.summary["tasks"]))
    write_summary(run.folder, run.summary)
    write_text_atomically(run.folder / REPORT_FILE, render_run_page(run, run.samples))
    return Run(run.folder, run.summary)


def rescore(folder: Path | str, *, no_images: bool = False) -> tuple[Run, int]:
    """Regrade a run's stored replies, without the model. Return the run and the number of changed grades."""
    folder = load_run(folder).folder  # raises on a wrong path, before the lock would create the directory
    with lock_directory(folder):
        stored = load_run(folder)
        check_report_file(folder)
        run = regrade_run(stored)
        if no_images:
            run.summary["no_images"] = True
            remove_images(folder)
        changed_count = sum(
            (old.parsed, old.correct) != (new.parsed, new.correct)
            for name in run.samples
            for old, new in zip(stored.samples[name], run.samples[name], strict=True)
        )
        return save_run(run), changed_count
