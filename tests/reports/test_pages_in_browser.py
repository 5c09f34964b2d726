import runpy
import shutil
from pathlib import Path

import pytest

from pgt_bench import evaluate, rank_runs, rescore
from pgt_bench.comparison.leaderboard import build_leaderboard
from pgt_bench.comparison.run_comparison import compare
from pgt_bench.hashing import create_rng
from pgt_bench.reports.comparison_page import render_comparison_page
from pgt_bench.reports.leaderboard_page import render_leaderboard_page
from pgt_bench.reports.ranking_page import render_ranking_page
from pgt_bench.types import Reply
from tests.support.fake_adapter import FakeAdapter, build_oracle_adapter, get_color_name, write_color_items
from tests.support.report_runs import INJECTION_TEXT, evaluate_items, inject_markup, make_color_model
from tests.support.run_builders import PGT_TASKS, make_outcomes, make_run
from tests.support.simulated_models import INJECTED_WEAKNESSES

pytest.importorskip("playwright")
pytestmark = [pytest.mark.browser, pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")]

SCRIPT = Path(__file__).parents[2] / "scripts" / "screenshot_report.py"


def reply_with_mixed_outcomes(request):
    """Correct on red, incorrect on green, unparsed on blue, and truncated on yellow."""
    color = get_color_name(request.frames[0].image)
    replies = {"red": "A", "green": "It is (C), I think.", "blue": "Hmm"}
    return replies.get(color) or Reply(request.key, "Let me look at", cut_off=True)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    items = write_color_items(root, 48)
    runs = {
        "mixed": evaluate_items(
            FakeAdapter(reply_with_mixed_outcomes, "mixed"), items, root / "runs" / "mixed", max_tokens=9
        ),
        "blind": evaluate_items(make_color_model(), items, root / "runs" / "blind", blind=True, max_tokens=9),
        "seeing": evaluate_items(make_color_model(), items, root / "runs" / "seeing", max_tokens=9),
    }
    shutil.rmtree(runs["seeing"].folder / "thumbnails")
    rescore(runs["seeing"].folder)

    def answer(item):
        model = (
            INJECTED_WEAKNESSES["counts to 4"][1]
            if "count" in item.facets
            else INJECTED_WEAKNESSES["misses crosses"][1]
        )
        return model(item, create_rng(item.id), 0)

    tasks = "pgt_count,pgt_coordinates"
    runs["pgt"] = evaluate(
        build_oracle_adapter(tasks, 24, answer), tasks, limit=24, output=root / "runs" / "pgt", quiet=True
    )
    inject_markup(items)
    runs["hostile"] = evaluate_items(
        make_color_model({"red": INJECTION_TEXT}, INJECTION_TEXT + "x" * 300),
        items,
        root / "odd" / "a",
        command=INJECTION_TEXT,
    )
    for step in (100, 200, 300):
        make_run(root / "sweep" / f"checkpoint-{step}", dict.fromkeys(PGT_TASKS, make_outcomes(step // 20, 20)))
    others = {
        "comparison": render_comparison_page(compare(runs["mixed"], runs["seeing"])),
        "leaderboard": render_leaderboard_page(build_leaderboard(root / "runs")),
        "ranking": render_ranking_page(rank_runs(root / "sweep")),
        "hostile comparison": render_comparison_page(
            compare(runs["hostile"], evaluate_items(make_color_model(), items, root / "odd" / "b"))
        ),
        "hostile leaderboard": render_leaderboard_page(build_leaderboard(root / "odd")),
    }
    for name, page in others.items():
        (root / f"{name}.html").write_text(page, encoding="utf-8")
    paths = {name: run.folder / "report.html" for name, run in runs.items()}
    return paths | {name: root / f"{name}.html" for name in others}


@pytest.fixture(scope="module")
def tab():
    with runpy.run_path(str(SCRIPT))["launch_chromium"]() as browser:
        yield browser.new_page()


@pytest.fixture
def visit(tab, pages):
    """A function that opens a page. The test fails on any logged error, CSP violation or network request."""
    errors = []
    listeners = {
        "console": lambda message: errors.append(message.text),
        "pageerror": lambda error: errors.append(str(error)),
        "request": lambda request: request.is_navigation_request() or errors.append(request.url[:99]),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def visit(name, width=1200, scheme="light"):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(color_scheme=scheme)
        tab.goto("about:blank")  # opening the current URL again would keep its filters
        tab.goto(pages[name].as_uri())
        return tab

    yield visit
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert [line for line in errors if not line.startswith("data:")] == []


def read_badges(page):
    return page.locator("#list .item .badge").all_inner_texts()


def test_items_are_paginated_with_incorrect_first(visit):
    page = visit("mixed")
    assert len(read_badges(page)) == 20
    assert "right" not in read_badges(page)
    assert (
        page.locator("#list .item img").first.evaluate("image => image.decode().then(() => image.naturalHeight)") == 30
    )
    page.click("#next")
    page.click("#next")
    assert read_badges(page) == ["right"] * 8
    assert page.is_disabled("#next")


def test_item_shows_prompt_reply_parsed_answer_and_target(visit):
    page = visit("mixed")
    page.fill("#search", "i THINK")
    assert page.inner_text("#count") == "12 of 48 items"
    item = page.locator("#list .item").first.inner_text()
    for text in ("Which colour is this?", "It is (C), I think.", "read as (C) blue", "(B) green"):
        assert text in item
    page.locator("#list .thumbnail").first.click()
    assert page.is_visible("#zoom img")


def test_items_are_filtered_by_outcome_and_task(visit):
    page = visit("mixed")
    for outcome in ("right", "unparsed", "truncated"):
        page.select_option("#outcome", outcome)
        assert read_badges(page) == [outcome] * 12
    page = visit("pgt")
    page.select_option("#task", "pgt_coordinates")
    assert page.inner_text("#count") == "24 of 48 items"
    assert page.locator("#list .item").first.locator("ellipse").count() == 4


def test_verdict_shows_image_of_worst_habit(visit):
    page = visit("mixed")
    assert "Worst habit: " in page.inner_text("#verdict")
    assert page.is_visible("#featured img")
    assert page.inner_text("#featured .badge") == "wrong"


@pytest.mark.parametrize("width", [390, 1200])
def test_incorrect_answer_is_shown_beside_its_twin(width, visit):
    page = visit("pgt", width)
    page.select_option("#task", "pgt_count")
    cards = page.locator("#list .item")
    assert cards.count() == 12
    assert cards.first.locator(".badge").first.inner_text() == "wrong"
    assert len(set(cards.first.locator(".truth").all_inner_texts())) == 2
    first, second = (image.bounding_box() for image in cards.first.locator("img").all())
    assert first["y"] == second["y"] and first["x"] + first["width"] < second["x"]


def test_enlarged_image_keeps_overlay_and_steps_to_twin(visit):
    page = visit("pgt")
    page.select_option("#task", "pgt_coordinates")
    page.locator("#list .thumbnail").first.click()
    assert page.locator("#zoom ellipse").count() == 2
    first_source = page.get_attribute("#zoom img", "src")
    page.click("#zoom-next")
    assert page.get_attribute("#zoom img", "src") != first_source
    page.keyboard.press("ArrowLeft")
    assert page.get_attribute("#zoom img", "src") == first_source
    page.click("#zoom-close")
    assert page.is_hidden("#zoom")


def test_filters_survive_reload_and_back(visit):
    page = visit("mixed")
    page.select_option("#outcome", "wrong")
    page.click("#next")
    page.click("nav a[href='#scores']")
    page.reload()
    assert (page.input_value("#outcome"), page.inner_text("#page")) == ("wrong", "Page 2 of 2")
    page.select_option("#outcome", "right")
    page.go_back()
    page.locator("#count", has_text="36 of 48 items").wait_for()


def test_outcome_counts_follow_selected_task(visit):
    page = visit("pgt")
    page.select_option("#task", "pgt_count")
    page.select_option("#outcome", "wrong")
    count = page.inner_text("#count").split()[0]
    assert page.locator("#outcome option").all_inner_texts()[:2] == ["All outcomes", f"Wrong ({count})"]


def test_finding_button_filters_items(visit):
    page = visit("mixed")
    page.locator(".habit", has_text="Says “blue” for “green”").locator("[data-selection]").click()
    assert page.locator("#list .item .truth").all_inner_texts() == ["(B) green"] * 12
    page.click("#selection")
    assert page.inner_text("#count") == "48 of 48 items"


def test_missing_image_shows_reason(visit):
    assert visit("seeing").locator("#list .absent").first.inner_text() == "No thumbnail was kept for this item."
    assert visit("blind").locator("#list .absent").first.inner_text() == "No picture was sent."


@pytest.mark.parametrize("name", ["hostile", "hostile comparison", "hostile leaderboard"])
def test_injected_markup_is_rendered_as_text(name, visit):
    page = visit(name)
    assert page.evaluate("window.hit") is None
    assert page.locator("img[onerror]").count() == 0
    assert INJECTION_TEXT in page.locator("h1, .board").last.text_content()
    if name != "hostile leaderboard":
        assert page.locator("#list .reply").first.text_content() == INJECTION_TEXT


@pytest.mark.parametrize(
    "name", ["pgt", "seeing", "comparison", "ranking", "leaderboard", "hostile", "hostile leaderboard"]
)
def test_page_fits_narrow_viewport_and_follows_color_scheme(name, visit):
    page = visit(name, width=360, scheme="dark")
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    red = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])"
    assert page.evaluate(red) < 40
    page.emulate_media(color_scheme="light")
    assert page.evaluate(red) > 220


def test_flipped_item_shows_both_replies(visit):
    page = visit("comparison")
    assert page.locator("#list .item").first.locator(".reply").all_inner_texts() == ["It is (C), I think.", "green"]
    page.select_option("#outcome", "lost")
    assert page.inner_text("#count") == "0 of 36 items"


def test_leaderboard_sorts_in_both_directions(visit):
    table = visit("leaderboard").locator(".board").first

    def sort_by(heading):
        table.get_by_role("button", name=heading).click()
        return [name.strip() for name in table.locator("tbody:first-of-type th").all_inner_texts()]

    assert sort_by("Model") == ["mixed", "seeing"]
    assert sort_by("Accuracy") == ["seeing", "mixed"]
    assert sort_by("Accuracy") == ["mixed", "seeing"]
    assert sort_by("Rank") == ["seeing", "mixed"]


def test_leaderboard_name_opens_its_commands(visit):
    page = visit("leaderboard")
    page.get_by_role("link", name="mixed").first.click()
    assert page.locator("details[open] h3").all_inner_texts() == ["mixed"]


def test_scrolled_table_keeps_names_and_whole_scores(visit):
    table = visit("ranking", width=390).locator(".pinned")
    table.evaluate("table => table.scrollLeft = 170")
    frame, name, *scores = (cell.bounding_box() for cell in (table, *table.locator("tbody tr:first-child > *").all()))
    assert name["x"] == pytest.approx(frame["x"], abs=2)
    for edge in (name["x"] + name["width"], frame["x"] + frame["width"]):
        assert not any(score["x"] + 3 < edge < score["x"] + score["width"] - 3 for score in scores)
    assert table.evaluate("table => table.scrollLeft") > 0
