"""The model card of a tuned model: its recipe, and the change in its scores."""

from collections.abc import Mapping
from typing import Any

import yaml

from pgt_bench.comparison.comparison_formatting import build_comparison_blocks
from pgt_bench.comparison.formatting import format_markdown
from pgt_bench.comparison.run_comparison import Comparison


def render_model_card(
    manifest: Mapping[str, Any], change: Comparison, beyond_control: Comparison | None, pipeline_tag: str | None
) -> str:
    base = manifest["model"]["checkpoint"]
    pipeline = {"pipeline_tag": pipeline_tag} if pipeline_tag else {}
    header = {**pipeline, "tags": ["pgt-bench"]} | ({"base_model": base} if "/" in base else {})
    control = (
        format_markdown(build_comparison_blocks(beyond_control))
        if beyond_control
        else "No control was trained, so part of any gain may be the learning of answer formats.\n"
    )
    return (
        f"---\n{yaml.safe_dump(header)}---\n\n# Tuned with pgt-train\n\n"
        f"## Before and after\n\n{format_markdown(build_comparison_blocks(change))}\n"
        f"## Against the control\n\n{control}\n"
        f"## Recipe\n\n````yaml\n{yaml.safe_dump(dict(manifest), sort_keys=False)}````\n\n![Loss by step](loss.png)\n"
    )
