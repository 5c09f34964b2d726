import re

import pgt_bench
from pgt_bench.pictures.loading import build_loaded_image
from pgt_bench.registry import find_task, first_items, select_tasks
from tests.support.fake_adapter import FakeAdapter


def test_report_shows_threshold_and_item_from_each_side(tmp_path):
    task = tmp_path / "easy.yaml"
    source = find_task("leveled_count").path.read_text().replace("task: leveled_count", "task: easy")
    task.write_text(f"{source}  parameters: {{levels: [1, 2, 3]}}\n")
    items = first_items(select_tasks(task)[0].open(), 24)
    replies = {
        build_loaded_image(item.pictures[0].draw()).digest: item.answer.target if item.facets["level"] < 3 else "99"
        for item in items
    }
    adapter = FakeAdapter(lambda request: replies[request.frames[0].digest])
    run = pgt_bench.evaluate(adapter, task, output=tmp_path / "run", limit=24, quiet=True)
    threshold = run.summary["tasks"]["easy"]["threshold_level"]
    assert 2 < threshold["value"] < 3
    section = re.search(r'<section id="levels">.*?</section>', (run.folder / "report.html").read_text(), re.DOTALL)[0]
    assert f"Level {threshold['value']} of 3" in (run.folder / "report.html").read_text()
    assert f"Level: {threshold['value']}" in section
    assert re.findall(r"(right|wrong)</span> at level (\d)", section) == [("right", "2"), ("wrong", "3")]
    assert section.count("data:image/jpeg") == 2
