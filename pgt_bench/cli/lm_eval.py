"""Stock lm-eval's command line, with this package's tasks and adapters."""

import sys

from typer import Context

from pgt_bench.extras import require_extra


def launch_lm_eval(context: Context) -> None:
    """Run stock lm-eval, with these tasks and adapters registered."""
    require_extra("lm-eval", "pgt-bench lm-eval")
    from pgt_bench.harness.launcher import run_lm_eval

    sys.argv = ["pgt-bench lm-eval", *context.args]
    run_lm_eval()
