"""Streaming of LLaVA and annotation JSON, in the formats that editors and libraries write."""

import json
import os
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgt_bench.errors import InputError, RunStoppedError
from pgt_bench.inputs import records as record_files
from pgt_bench.inputs.records import open_records
from pgt_bench.training.instructions import open_instructions, open_llava
from pgt_bench.training.mixing import MixingConfig
from pgt_bench.training.task_mixture import TaskMixture
from pgt_bench.workflows import export

FORMATS = {
    "compact": lambda records: json.dumps(records, ensure_ascii=False),
    "Windows": lambda records: "\ufeff" + json.dumps(records, indent=2, ensure_ascii=False).replace("\n", "\r\n"),
    "lines": lambda records: "\r\n\r\n".join(json.dumps(record, ensure_ascii=False) for record in records),
    "joined": lambda records: "".join(f"\ufeff{json.dumps(record)}\n" for record in records),
}
ANSWER = '[{"conversations": [{"from": "human", "value": "How far?"}, {"from": "GPT", "value": %s}]}]'


def write_data_file(directory, content):
    (directory / "data.json").write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / "data.json"


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        st.dictionaries(st.text('é猫😀{}[],"\\\n'), st.text() | st.integers(), max_size=2), min_size=1, max_size=4
    ),
    st.sampled_from(sorted(FORMATS)),
    st.integers(1, 40),
)
def test_records_are_indexed_for_any_chunk_length(tmp_path_factory, records, file_format, chunk_length):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(record_files, "_CHUNK_LENGTH", chunk_length)
        visited = []
        file = open_records(
            write_data_file(tmp_path_factory.getbasetemp(), FORMATS[file_format](records)),
            lambda record, _: visited.append(record),
        )
    assert visited == list(file) == records


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"a": 1},\n {"a": 2}\n {"a": 3}]', r"line 3, column 2: .*Expecting ','"),
        ('[{"a": 1},\n {"a": x}, {"a": 3}]', "line 2, column 8: this is not valid JSON"),
        ('[{"a": 1},\n {"a": "cut', "line 2, column 8: .*Unterminated"),
        ('[{"a": 1},\n', "line 2, column 1: the file ends too soon"),
        ('[{"a": 1},\n]', "line 2, column 1: JSON allows no comma"),
        ("[1]", "line 1, column 2: a record must start here"),
        ('[{"a": 1}]\n[{"a": 2}]', "line 2, column 1: .*more after"),
        ('{"a": 1}\n{"a": "é"}'.encode("latin-1"), "line 2: this is not UTF-8"),
        ('[{"a": 1}]'.encode("utf-16"), "line 1: this is not UTF-8"),
        pytest.param('{"a":' + "[" * 200_000, "nested too deeply", id="deep"),
        ("[ ]", "is empty"),
    ],
)
def test_syntax_error_reports_line_and_column(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(record_files, "_CHUNK_LENGTH", 5)
    with pytest.raises(InputError, match=message):
        open_records(write_data_file(tmp_path, content), lambda *_: None)


@pytest.mark.parametrize("literal", ["3", "2.50", "true", "0"])
def test_numeric_answer_keeps_its_literal(tmp_path, literal):
    data = open_llava(write_data_file(tmp_path, ANSWER % literal))
    assert data.get_example(0).conversations[0][0].answer == literal
    path, _ = export.write_augmented(data, TaskMixture({"pgt_count": 1}), MixingConfig(share=0), tmp_path / "out")
    assert json.loads(path.read_text()) == json.loads(ANSWER % f'"{literal}"')


@pytest.mark.parametrize("record", [ANSWER % "null", ANSWER % "{}", (ANSWER % 1).replace("[{", '[{"image": 7, ', 1)])
def test_invalid_answer_or_image_path_is_rejected(tmp_path, record):
    with pytest.raises(InputError, match="record 1"):
        open_instructions(write_data_file(tmp_path, record))


def test_modified_file_stops_run(tmp_path):
    data = open_instructions(path := write_data_file(tmp_path, ANSWER % 1))
    os.utime(path, (1, 1))
    with pytest.raises(RunStoppedError, match="changed"):
        data.get_example(0)


def test_records_are_not_kept_in_memory(tmp_path):
    path = write_data_file(tmp_path, json.dumps(json.loads(ANSWER % json.dumps("word " * 1000)) * 3000))
    tracemalloc.start()
    try:
        assert len(open_instructions(path)) == 3000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 8
    finally:
        tracemalloc.stop()
