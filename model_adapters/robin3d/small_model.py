"""`robin3d:small`: an untrained four-layer Llama whose initial weights can already look a word up.

From random weights, a transformer needs millions of examples to form a head that reads the previous token and one that
finds an equal token. A pretrained model has both. This one starts with both, and costs a fortieth of SmolLM2-135M.
"""

import itertools
import string
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from huggingface_hub import cached_assets_path
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from pgt_bench.atomic_write import convert_write_errors
from pgt_bench.hashing import compute_digest, compute_file_digest
from pgt_bench.scenes import furniture

_TOKENIZER_DIRECTORY = Path(__file__).parents[1] / "bundled" / "robin3d-small"
WIDTH, HEAD_COUNT, LAYER_COUNT, ROPE_BASE = 128, 4, 4, 1e6
HEAD_WIDTH = WIDTH // HEAD_COUNT
# The first layer's heads read these earlier tokens: an object's ID or a color; the relation and the target in
# "vase | that is | near | the | bench".
OFFSETS = (1, 2, 4, 4)
POSITIONAL_PAIR_COUNT = 4  # the rotary pairs that turn fast enough to tell neighbors apart
UNKNOWN, END, OBJECTS = "<unk>", "<end>", "objects:"
# Robin3D initializes its ID tokens from the capitalized words of a vocabulary. No lower-cased text contains these.
ID_SOURCES = ["▁Id" + "".join(pair) for pair in itertools.product(string.ascii_lowercase, repeat=2)][:150]
LABELS = sorted({model.label for model in furniture.models("train")})


def prepare_small_model() -> Path:
    """Return the checkpoint's directory in the Hugging Face assets cache. It is written on first use."""
    version = compute_digest(*map(compute_file_digest, (Path(__file__), _TOKENIZER_DIRECTORY / "tokenizer.json")))
    directory = cached_assets_path("pgt_bench", version, "models") / _TOKENIZER_DIRECTORY.name
    if not directory.exists():
        with convert_write_errors(directory), TemporaryDirectory(dir=directory.parent) as name, torch.random.fork_rng():
            _write_model(draft := Path(name, "model"))
            with suppress(OSError):  # another process has written the same checkpoint meanwhile
                draft.rename(directory)
    return directory


def _initialize_embeddings(embeddings: torch.Tensor, vocabulary: dict[str, int], marker: torch.Tensor) -> None:
    """IDs lie in the dimensions of one head, which can then copy them whole. They share `marker`."""
    embeddings.normal_()
    embeddings[[vocabulary[label] for label in LABELS if label in vocabulary]] *= 1.4
    rows = torch.zeros(len(ID_SOURCES), WIDTH)
    rows[:, :HEAD_WIDTH] = torch.nn.functional.normalize(
        torch.randn(len(rows), HEAD_WIDTH) * (marker[:HEAD_WIDTH] == 0)
    )
    embeddings[[vocabulary[word] for word in ID_SOURCES]] = WIDTH**0.5 * (rows + 0.6 * marker)
    embeddings[vocabulary[OBJECTS]] += 0.8 * WIDTH**0.5 * marker  # a lookup that matches no object attends to this


def _initialize_offset_heads(attention: Any) -> None:
    """Constant queries and keys, whose rotations agree only at a head's offset."""
    frequencies = ROPE_BASE ** (-2 * torch.arange(POSITIONAL_PAIR_COUNT) / HEAD_WIDTH)
    angles, amplitude = torch.tensor(OFFSETS)[:, None] * frequencies, (6 * HEAD_WIDTH**0.5) ** 0.5
    queries, keys = (
        layer.bias.view(HEAD_COUNT, 2, -1)[..., : len(frequencies)] for layer in (attention.q_proj, attention.k_proj)
    )
    queries[:, 0], keys[:, 0], keys[:, 1] = amplitude, amplitude * angles.cos(), amplitude * angles.sin()
    for layer in (attention.v_proj, attention.o_proj):
        torch.nn.init.eye_(layer.weight)
    attention.v_proj.weight[HEAD_WIDTH : 2 * HEAD_WIDTH] = torch.eye(HEAD_WIDTH, WIDTH)  # "<OBJ007> | is a | lamp"


def _initialize_matching_heads(attention: Any, marker: torch.Tensor | None) -> None:
    """Equal queries and keys find similar tokens, and copy them. With `marker`, they prefer the objects to the text."""
    queries, keys = attention.q_proj.weight, attention.k_proj.weight
    torch.nn.init.orthogonal_(queries, gain=1.2).view(HEAD_COUNT, 2, -1, WIDTH)[:, :, :3] *= 0.2  # rotate too fast
    keys.copy_(queries)
    if marker is not None:
        attention.q_proj.bias.view(HEAD_COUNT, -1)[:, -1] = 5
        keys.view(HEAD_COUNT, -1, WIDTH)[:, -1] = marker
    attention.o_proj.weight.copy_(0.5 * torch.nn.init.orthogonal_(attention.v_proj.weight).T)


@torch.no_grad()
def _write_model(directory: Path) -> None:
    torch.manual_seed(0)
    tokenizer: Any = PreTrainedTokenizerFast.from_pretrained(_TOKENIZER_DIRECTORY)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=WIDTH,
        intermediate_size=WIDTH,
        num_hidden_layers=LAYER_COUNT,
        num_attention_heads=HEAD_COUNT,
        attention_bias=True,
        rope_parameters={"rope_type": "default", "rope_theta": ROPE_BASE},
        tie_word_embeddings=True,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
    )
    model: Any = LlamaForCausalLM(config)
    marker = torch.eye(WIDTH)[0]
    _initialize_embeddings(model.get_input_embeddings().weight, tokenizer.get_vocab(), marker)
    model.model.norm.weight.fill_(WIDTH**-0.5)  # for logits of unit size
    for index, layer in enumerate(model.model.layers):
        for projection in (layer.mlp.gate_proj, layer.mlp.up_proj):
            projection.reset_parameters()
        if index:
            _initialize_matching_heads(layer.self_attn, marker if index % 2 else None)
        else:
            _initialize_offset_heads(layer.self_attn)
    model.half().save_pretrained(directory)
    tokenizer.save_pretrained(directory)
