"""Save a screenshot of a run's report, or of any other page that pgt-bench wrote.

    python scripts/screenshot_report.py runs/my-run docs/images/report.png

It needs the `playwright` package, and `chromium` on the PATH.
"""

import argparse
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from pgt_bench.runs.run_directory import REPORT_FILE

_TIMEOUT_MS = 180_000  # Playwright's 30 s is too short for a large page on a busy machine
_NO_NETWORK = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_NO_NETWORK)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path, help="a run directory, or an HTML file")
    parser.add_argument("output", type=Path, help="the PNG file to write")
    parser.add_argument("--width", type=int, default=1160)
    parser.add_argument("--height", type=int, default=1100)
    parser.add_argument("--scale", type=float, default=1.5, help="pixels per CSS pixel")
    parser.add_argument("--section", default="", help="start at findings, scores, levels, blind, diagnosis or items")
    parser.add_argument("--dark", action="store_true")
    options = parser.parse_args()
    path = options.source / REPORT_FILE if options.source.is_dir() else options.source
    if not path.is_file():
        parser.error(f"there is no {path}; `pgt-bench rescore RUN` writes a run's report")
    with launch_chromium() as browser:
        page = browser.new_page(
            viewport={"width": options.width, "height": options.height},
            device_scale_factor=options.scale,
            color_scheme="dark" if options.dark else "light",
        )
        page.set_default_timeout(_TIMEOUT_MS)
        page.goto(f"{path.resolve().as_uri()}#{options.section}")
        page.screenshot(path=options.output)


if __name__ == "__main__":
    main()
