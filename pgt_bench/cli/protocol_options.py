"""The prompt and sampling options, which a run, `requests` and `import` share."""

from typing import Annotated

from typer import Option

Blind = Annotated[bool, Option("--blind", help="Send no image, to measure what the text alone earns.")]
Circular = Annotated[bool, Option("--circular", help="Ask every rotation of the options. All must be correct.")]
SystemPrompt = Annotated[str | None, Option(metavar="TEXT", help="A system message for every request.")]
PostPrompt = Annotated[
    str | None, Option(metavar="TEXT", help="Replaces each item's answer instruction. '' removes it.")
]
Temperature = Annotated[float, Option(metavar="T", help="Sample replies, with a seed for each request. 0 is greedy.")]
Repeats = Annotated[int, Option(metavar="N", help="With --temperature: sample N replies to each item, and average.")]
NumFewshot = Annotated[int, Option(metavar="N", help="Show N solved examples from the task's training split.")]
