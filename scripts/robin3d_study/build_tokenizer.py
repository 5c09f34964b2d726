"""Write the tokenizer of `robin3d:small`.

python scripts/robin3d_study/build_tokenizer.py model_adapters/bundled/robin3d-small
"""

import itertools
from collections import Counter
from pathlib import Path

import typer
from pgt_bench.model_adapters.robin3d.small_model import END, ID_SOURCES, LABELS, OBJECTS, UNKNOWN
from pgt_bench.model_adapters.robin3d.tokenization import TEMPLATES
from pgt_bench.tasks.probes.blocks import load_paraphrases
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from pgt_bench.scenes.relations import PHRASES
from pgt_bench.training.task_mixture import TaskMixture


def build_tokenizer() -> PreTrainedTokenizerFast:
    """One token for each word of the training questions, and for each class name and relation."""
    normalizer, splitter = normalizers.Lowercase(), pre_tokenizers.BertPreTokenizer()

    def split_words(text: str) -> set[str]:
        return {word for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text))}

    mixture = TaskMixture(
        {"hallucination": 1, "hallucination_hard": 1, "diverse": 1}, 0, {"amounts": {"pairs": 8, "views": False}}
    )
    items = [item for _, item in itertools.islice(mixture.iterate_items(), 4000)]
    words = {word for item in items for word in split_words(f"{item.question} {item.answer.target}")}
    # A word of a single paraphrase is left out, so that training has unknown words as new wordings do.
    counts = Counter(word for group in load_paraphrases().values() for text in group for word in split_words(text))
    words |= {word for word, count in counts.items() if count > 1}
    phrases = {*LABELS, *itertools.chain(*PHRASES.values()), "that is", "is a"}
    words = {word for word in words | phrases if not word.startswith("obj0")}
    vocabulary = [UNKNOWN, END, OBJECTS, "answer:", *sorted(words), *ID_SOURCES]
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(vocabulary)}, UNKNOWN))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    tokenizer.add_tokens([AddedToken(text, single_word=True) for text in sorted(phrases) if " " in text])
    tokenizer.add_tokens([OBJECTS, "answer:"])
    spaces = Regex(r' (?=[.,;])|(?<=is ") | (?=" ?\.)')  # before punctuation, and inside quotation marks
    tokenizer.decoder = decoders.Sequence(
        [decoders.WordPiece(cleanup=False), decoders.Fuse(), decoders.Replace(spaces, "")]
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, unk_token=UNKNOWN, eos_token=END, chat_template=TEMPLATES["plain"]
    )


def write_tokenizer(directory: Path) -> None:
    build_tokenizer().save_pretrained(directory)


if __name__ == "__main__":
    typer.run(write_tokenizer)
