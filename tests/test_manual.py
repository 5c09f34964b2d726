"""The manual's generated pages are current, and its links resolve."""

import re
from pathlib import Path

from scripts.generate_reference import build_pages

REPOSITORY = Path(__file__).resolve().parents[1]
PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]
SOURCE_DIRECTORIES = ("pgt_bench", "tasks", "model_adapters", "scripts", "tests", "results")


def read_prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text(encoding="utf-8"), flags=re.M | re.S)


def list_anchors(path):
    """Return the anchors that GitHub derives from the headings of a Markdown file."""
    headings = re.findall(r"^#+ (.*)", read_prose(path), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def is_resolvable(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in list_anchors(target))


def test_generated_pages_are_current():
    stale_pages = [path.name for path, text in build_pages().items() if path.read_text(encoding="utf-8") != text]
    assert stale_pages == [], "Run: python scripts/generate_reference.py"


def test_relative_links_and_anchors_resolve():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", read_prose(page))]
    assert len(links) > 100
    assert [f"{page.name}: {link}" for page, link in links if not is_resolvable(page, link)] == []


def test_every_page_is_linked_from_the_readme():
    links = re.findall(r"\]\((docs/[^)#]+)", read_prose(REPOSITORY / "README.md"))
    assert {page.relative_to(REPOSITORY).as_posix() for page in PAGES[2:]} - set(links) == set()


def test_pages_named_in_source_files_exist():
    paths = [
        path
        for directory in SOURCE_DIRECTORIES
        for pattern in ("*.py", "*.yaml")
        for path in (REPOSITORY / directory).rglob(pattern)
    ]
    pattern = re.compile(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?")
    links = [(path, link) for path in paths for link in pattern.findall(path.read_text(encoding="utf-8"))]
    assert links
    assert [f"{path.name}: {link}" for path, link in links if not is_resolvable(REPOSITORY / "README.md", link)] == []
