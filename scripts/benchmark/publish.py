"""python -m scripts.benchmark.publish DIR: copy the results in DIR to results/, and their tables to the manual."""

import re
import shutil
import sys
from pathlib import Path

from .context import read_json_file
from .tables import format_sections

_REPOSITORY = Path(__file__).resolve().parents[2]
_SECTION = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.S)


def publish_results(path: Path) -> None:
    page, tables = _REPOSITORY / "docs" / "reference" / "performance.md", format_sections(read_json_file(path)["rows"])
    text = _SECTION.sub(lambda match: f"{match[1]}\n{tables[match[2]]}\n{match[3]}", page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")
    shutil.copyfile(path, _REPOSITORY / "results" / "performance.json")


if __name__ == "__main__":
    publish_results(Path(sys.argv[1], "results.json"))
