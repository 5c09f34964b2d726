"""Every JSON reader has the same limit on nesting."""

import json
from pathlib import Path

import pytest

from pgt_bench.errors import InputError
from pgt_bench.inputs import read_json, read_json_lines
from pgt_bench.inputs.json_files import MAX_JSON_DEPTH
from pgt_bench.inputs.records import read_records
from pgt_bench.training.instructions import open_llava


@pytest.mark.parametrize("read", [read_json, read_json_lines, read_records])
def test_json_depth_limit_is_exact(tmp_path, read):
    path = tmp_path / "deep.json"
    path.write_text('{"a":' * MAX_JSON_DEPTH + "1" + "}" * MAX_JSON_DEPTH)
    assert len(list(read(path))) == 1
    path.write_text(f'{{"a":{path.read_text()}}}')
    with pytest.raises(InputError, match=f"line 1.*the limit is {MAX_JSON_DEPTH} levels"):
        list(read(path))


def test_nested_content_parts_are_refused(tmp_path):
    content = '[{"type": "text", "text": ' * 1000 + '"Hi"' + "}]" * 1000
    turns = [{"role": "user", "content": "CONTENT"}, {"role": "assistant", "content": "Hello"}]
    (tmp_path / "deep.jsonl").write_text(json.dumps({"messages": turns}).replace('"CONTENT"', content))
    with pytest.raises(InputError, match="nested too deeply"):
        open_llava(tmp_path / "deep.jsonl")


def test_manual_states_the_limit():
    page = (Path(__file__).parents[2] / "docs/reference/inputs.md").read_text()
    assert f"| Nesting in JSON | {MAX_JSON_DEPTH} levels" in page
