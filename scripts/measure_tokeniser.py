"""Compare our tokenizer with Stanford's, which the official ScanQA and Scan2Cap scorers use. It needs Java.

    python scripts/measure_tokeniser.py ScanQA_v1.0_val.json ScanRefer_filtered_val.json nr3d.csv

For the scores, one text of each question or object is the reply, and the others are its references.
"""

import argparse
from collections import defaultdict
from pathlib import Path

from pgt_bench.tasks.scannet.parsing.tokens import tokenize_ptb
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from pgt_bench.inputs import read_json, read_rows

Texts = dict[str, list[str]]


def read_texts(path: Path) -> Texts:
    texts: Texts = defaultdict(list)
    is_table = path.suffix == ".csv"
    for row in [row for _, row in read_rows(path, ["utterance"])] if is_table else read_json(path):
        if is_table:
            texts[row["stimulus_id"]].append(row["utterance"])
        elif "answers" in row:
            texts[row["question_id"]] += row["answers"]
        else:
            texts[f"{row['scene_id']}|{row['object_id']}"].append(row["description"])
    return texts


def format_scores(tokens: Texts) -> str:
    with_references = {key: texts for key, texts in tokens.items() if len(texts) > 1}
    pair = (
        {key: texts[1:] for key, texts in with_references.items()},
        {key: texts[:1] for key, texts in with_references.items()},
    )
    cider, bleu = Cider().compute_score(*pair)[0], Bleu().compute_score(*pair, verbose=0)[0][3]
    return f"CIDEr {100 * cider:.2f}, BLEU-4 {100 * bleu:.2f} on {len(with_references):,} items"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    for path in parser.parse_args().files:
        texts = read_texts(path)
        official = PTBTokenizer().tokenize({key: [{"caption": text} for text in texts[key]] for key in texts})
        actual = {key: list(map(tokenize_ptb, texts[key])) for key in texts}
        pairs = [pair for key in texts for pair in zip(official[key], actual[key], strict=True)]
        mismatches = [
            (reference_text, actual_text) for reference_text, actual_text in pairs if reference_text != actual_text
        ]
        print(f"{path.name}: {len(mismatches)} of {len(pairs):,} texts differ")
        print(f"  Stanford: {format_scores(official)}\n  ours:     {format_scores(actual)}")
        for reference_text, actual_text in mismatches[:10]:
            print(f"  {reference_text!r}, against our {actual_text!r}")


if __name__ == "__main__":
    main()
