"""The files of `baseline`, `check`, `compare` and `leaderboard` overwrite no unrelated file, and hold no local path."""

from pathlib import Path

import pytest

from tests.support.run_builders import invoke_cli, make_outcomes, make_run


@pytest.fixture
def run(tmp_path):
    return make_run(tmp_path / "runs" / "run", {"t": make_outcomes(15, 20)})


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("baseline {run} --output {path}", "items.jsonl"),
        ("check {run} {run} --junit {path}", "junit.xml"),
        ("check missing.json {run} --junit {path}", "replies.jsonl"),
        ("compare {run} {run} --output {path}", "report.html"),
        ("leaderboard {runs}", "leaderboard.md"),
        ("leaderboard {runs}", "leaderboard.csv"),
        ("leaderboard {runs}", "leaderboard.html"),
    ],
)
def test_output_preserves_unrelated_file_and_follows_symlink(run, command, name):
    path, target = run.parent / name, run.parent.parent / "target"
    arguments = command.format(run=run, runs=run.parent, path=path).split()
    path.write_text('{"question": "mine"}\n')
    status, output = invoke_cli(*arguments)
    assert (status, "is not replaced" in output) == (2, True)
    assert path.read_text() == '{"question": "mine"}\n'
    assert set(run.parent.iterdir()) == {run, path}
    path.unlink()
    path.symlink_to(target)
    assert all("is not replaced" not in invoke_cli(*arguments)[1] for _ in range(2))
    assert path.is_symlink()
    assert target.stat().st_size


def test_published_outputs_contain_no_absolute_path(tmp_path):
    checkpoint = f"{Path.home()}/models/tuned"
    model = {"name": checkpoint, "backend": "hf", "checkpoint": "/srv/private/weights"}
    summary = {"model": model, "commands": [f"pgt-bench --model {checkpoint} --data /srv/private/data"]}
    run = make_run(tmp_path / "runs" / "run", {"t": make_outcomes(15, 20)}, summary=summary)
    published = tmp_path / "published"
    published.mkdir()
    step_summary = str(published / "step.md")
    invoke_cli("baseline", run, "--output", published / "baseline.json")
    assert (
        invoke_cli(
            "check", published / "baseline.json", run, "--junit", published / "a.xml", step_summary=step_summary
        )[0]
        == 0
    )
    assert (
        invoke_cli("check", tmp_path / "missing.json", run, "--junit", published / "b.xml", step_summary=step_summary)[
            0
        ]
        == 2
    )
    markdown = invoke_cli("compare", run, run, "--format", "markdown", "--output", published / "page.html")[1]
    invoke_cli("leaderboard", run.parent)
    texts = [path.read_text() for path in (*published.iterdir(), *run.parent.glob("leaderboard.*"))]
    assert len(texts) == 8
    for text in (*texts, markdown.split("Plot and")[0]):
        assert not any(path in text for path in (checkpoint, "/srv/private", str(tmp_path)))
