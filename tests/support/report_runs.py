"""Small run directories for the tests of the HTML pages."""

import json
import re

from pgt_bench import evaluate
from tests.support.fake_adapter import COLORS, FakeAdapter, get_color_name, read_rows, write_rows

INJECTION_TEXT = (
    '</script><script>window.hit=1</script><img src=x onerror="window.hit=1">'
    "<!-- {{ 7*7 }} {% raw %} ${7*7} &lt; ' \u2028"
)


def make_color_model(mistakes=None, name="seeing"):
    """Return a model that replies with the image's color, mapped through `mistakes`, or "red" without an image."""

    def reply(request):
        color = get_color_name(request.frames[0].image) if request.frames else COLORS[0]
        return (mistakes or {}).get(color, color)

    return FakeAdapter(reply, name)


def evaluate_items(model, items, output_directory, **options):
    return evaluate(model, [items], output=output_directory, quiet=True, **options)


def inject_markup(items):
    rows = read_rows(items)
    for row in rows:
        row.update(id=INJECTION_TEXT + row["image"], question=INJECTION_TEXT, options=[*COLORS, INJECTION_TEXT])
    return write_rows(items, rows)


def read_report(run):
    return (run.folder / "report.html").read_text(encoding="utf-8")


def parse_viewer_data(page):
    return json.loads(re.search(r'<script id="data" type="application/json">(.*?)</script>', page, re.DOTALL)[1])
