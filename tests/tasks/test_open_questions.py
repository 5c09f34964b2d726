"""`open_questions` shows when training breaks ordinary questions."""

from collections import Counter

from pgt_bench.tasks.lessons.open_questions import INSTRUCTIONS

from pgt_bench import compare, evaluate
from tests.support.fake_adapter import FakeAdapter


def test_model_that_copies_from_the_instruction_is_reported_worse(tmp_path):
    def reply_with_guess(request):
        return "2" if request.prompt.startswith("How many") else "left"

    def reply_with_instruction_word(request):
        return "number" if "\n" in request.prompt else reply_with_guess(request)

    before, after = (
        evaluate(FakeAdapter(reply), "open_questions", limit=96, blind=True, output=tmp_path / name, quiet=True)
        for name, reply in (("before", reply_with_guess), ("after", reply_with_instruction_word))
    )
    assert compare(before, after).conclusion == "Worse on open_questions."
    counts = Counter(sample.facets["instruction"] for sample in after.samples["open_questions"])
    assert counts == dict.fromkeys(INSTRUCTIONS, 24)
