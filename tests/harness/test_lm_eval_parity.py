"""lm-eval reports the marks and metrics of `pgt-bench`."""

import pytest
from lm_eval.utils import make_table

from pgt_bench.errors import InputError
from pgt_bench.harness.model import HarnessModel
from pgt_bench.prompts import build_prompt
from pgt_bench.registry import find_task, first_items
from tests.harness.test_lm_eval import run_lm_eval
from tests.scoring.test_point_scale import format_reply
from tests.support.chat_server import build_completion, serve_chat
from tests.support.fake_adapter import FakeAdapter, build_oracle_adapter
from tests.tasks.test_benchmarks import write_cvbench

pytestmark = pytest.mark.model


def test_partial_copy_is_marked_in_task_and_group(tmp_path):
    write_cvbench(tmp_path, "2d", ["ADE20K", "COCO"])
    write_cvbench(tmp_path, "3d", ["Omni3D", "Omni3D"])
    results = run_lm_eval(HarnessModel("baseline:first"), ["cvbench"], metadata={"pgt_data": str(tmp_path)})
    assert "cvbench_2d (partial)" in make_table(results)
    assert [results["results"][name]["partial,none"] for name in ("cvbench_2d", "cvbench")] == [1, 1]


def test_refusals_are_counted_as_unparsed():
    results = run_lm_eval(HarnessModel(FakeAdapter(lambda _: "I cannot help with that.")), ["pgt_count"], limit=6)
    assert results["results"]["pgt_count"]["unparsed,none"] == 6
    assert any("could not be read" in remark for remark in results["configs"]["pgt_count"]["metadata"]["remarks"])


@pytest.mark.parametrize(("indexes", "expected"), [([0, 2, 4], None), ([0, 2, 3], 0), ([0, 1, 2], 1)])
def test_twin_accuracy_counts_only_complete_twins(indexes, expected):
    model = build_oracle_adapter("pgt_count", 6, lambda item: "99" if item.id == last_id else item.answer.target)
    last_id = list(first_items(find_task("pgt_count").open(), 4))[3].id
    results = run_lm_eval(HarnessModel(model), ["pgt_count"], samples={"pgt_count": indexes})
    assert results["results"]["pgt_count"].get("twin_accuracy,none") == expected


@pytest.mark.parametrize(
    ("metadata", "message"), [({"pgt_sed": 1}, "Did you mean 'pgt_seed'"), ({"pgt_seed": 1.5}, "pgt_seed")]
)
def test_invalid_metadata_is_rejected(metadata, message):
    with pytest.raises(InputError, match=message):
        run_lm_eval(HarnessModel("baseline:first"), ["pgt_count"], metadata=metadata, limit=2)


def test_chat_api_model_receives_prompt_without_placeholder():
    with serve_chat(lambda _: build_completion("3")) as (url, received):
        arguments = {"model": "m", "base_url": f"{url}/chat/completions"}
        run_lm_eval("local-chat-completions", ["pgt_count"], model_args=arguments, limit=2, apply_chat_template=True)
    texts = {body["messages"][0]["content"][-1]["text"] for _, body in received}
    assert texts == {build_prompt(item) for item in first_items(find_task("pgt_count").open(), 2)}


@pytest.mark.parametrize("scale", ["pixels", "grid"])
def test_point_scale_is_calibrated_and_recorded(scale):
    model = build_oracle_adapter("pgt_coordinates", 8, lambda item: format_reply(item, scale))
    results = run_lm_eval(HarnessModel(model), ["pgt_coordinates"], limit=8)
    assert results["results"]["pgt_coordinates"]["accuracy,none"] == 1
    assert [row["accuracy"] for row in results["samples"]["pgt_coordinates"]] == [1] * 8
    assert results["configs"]["pgt_coordinates"]["metadata"]["calibration"] == {"point": {"scale": scale}}
