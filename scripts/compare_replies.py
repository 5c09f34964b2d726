"""Count the equal replies of two runs, such as one model on two backends: python scripts/compare_replies.py RUN RUN"""

import sys

from pgt_bench import load_run


def main(first: str, second: str) -> None:
    first_samples, second_samples = (
        {
            (sample.task, sample.digest, sample.rotation): sample
            for task in load_run(run_directory).samples.values()
            for sample in task
        }
        for run_directory in (first, second)
    )
    pairs = [(first_samples[key], second_samples[key]) for key in first_samples if key in second_samples]
    for sample_a, sample_b in pairs:
        if sample_a.reply.strip() != sample_b.reply.strip():
            print(f"{sample_a.task} {sample_a.id}: {sample_a.reply!r} against {sample_b.reply!r}")
    same_text_count = sum(sample_a.reply.strip() == sample_b.reply.strip() for sample_a, sample_b in pairs)
    same_answer_count = sum(sample_a.parsed == sample_b.parsed for sample_a, sample_b in pairs)
    print(f"{len(pairs)} items in both runs: {same_text_count} with the same text,", end=" ")
    print(f"{same_answer_count} read as the same answer.")


if __name__ == "__main__":
    main(*sys.argv[1:])
