"""Reports the training loss in a progress bar, TensorBoard and a plot."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import fmean

from torch.utils.tensorboard import SummaryWriter

from pgt_bench.atomic_write import convert_write_errors, replace_atomically
from pgt_bench.runs.progress import open_progress_bar

_SMOOTHING_STEPS = 20


@contextmanager
def open_loss_log(
    directory: Path, step_count: int, losses: Sequence[float], quiet: bool
) -> Iterator[Callable[[float], None]]:
    """Yield a function to call, with the learning rate, after each step's loss has been appended to `losses`."""
    # Steps that were logged after the last checkpoint are repeated, so TensorBoard purges them.
    with convert_write_errors(event_directory := directory / "tensorboard"):
        writer = SummaryWriter(event_directory, purge_step=len(losses) + 1)
    with ExitStack() as stack, open_progress_bar(step_count, "steps", quiet) as update_progress:
        stack.callback(convert_write_errors(event_directory)(writer.close))

        def log_step(learning_rate: float) -> None:
            with convert_write_errors(event_directory):
                for name, value in (("loss", losses[-1]), ("learning_rate", learning_rate)):
                    writer.add_scalar(name, value, len(losses))
                writer.flush()  # or a kill could leave a gap before the checkpoint
            update_progress(len(losses), f"loss {fmean(losses[-_SMOOTHING_STEPS:]):.3f}")

        yield log_step


def plot_losses(losses: Sequence[float], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    steps = range(1, len(losses) + 1)
    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(steps, losses, color="#9db8d9", linewidth=0.8, label="each step")
    moving_average = [fmean(losses[max(0, step - _SMOOTHING_STEPS) : step]) for step in steps]
    axes.plot(steps, moving_average, color="#1f4e8c", label=f"mean of the last {_SMOOTHING_STEPS}")
    axes.set(xlabel="step", ylabel="loss", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with replace_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format="png", dpi=120)
