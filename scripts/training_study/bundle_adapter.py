"""Copy a `pgt-train` directory's adapter into the package, as the preset smolvlm-spatial.

python scripts/training_study/bundle_adapter.py tuned
"""

import json
from pathlib import Path

import typer
from pgt_bench.model_adapters.common.presets import PRESETS
from safetensors.numpy import load_file, save_file

from pgt_bench.file_modes import reset_file_modes

WEIGHTS_FILE, CONFIG_FILE = "adapter_model.safetensors", "adapter_config.json"


def bundle_adapter(training_directory: Path) -> None:
    directory = Path(PRESETS["smolvlm-spatial"].source)
    directory.mkdir(parents=True, exist_ok=True)
    # float16 halves the size. The published scores are those of the rounded weights.
    weights = {name: weight.astype("float16") for name, weight in load_file(training_directory / WEIGHTS_FILE).items()}
    save_file(weights, directory / WEIGHTS_FILE, {"format": "pt"})
    reset_file_modes(directory / WEIGHTS_FILE)
    # Without a revision, the base is the one that the preset smolvlm loads, also on a mirror of the hub.
    config = json.loads((training_directory / CONFIG_FILE).read_text()) | {"revision": None}
    (directory / CONFIG_FILE).write_text(json.dumps(config, indent=1) + "\n")
    (training_directory / "training.json").copy_into(directory)


if __name__ == "__main__":
    typer.run(bundle_adapter)
