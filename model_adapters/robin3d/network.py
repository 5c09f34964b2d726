"""A language model with Robin3D's parts on it. Scoring and training both go through this."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from cachetools import LRUCache
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import AutoTokenizer

from pgt_bench.errors import InputError
from pgt_bench.types.scene import Scene

from ..common.chat import ChatFormat, load_pretrained
from ..hf.decoding import get_cache_keyword, get_end_tokens
from ..hf.loading import load_weights
from .default_features import BuiltInFeatures
from .feature_files import FeatureFiles
from .features import FEATURE_NAMES, FeatureSource, ObjectFeatures
from .packing import PackedRow, supports_tree_attention
from .projectors import EmbeddingWithIds, HeadWithIds, IdEmbeddings, Projectors, build_object_tokens
from .relation_attention import RelationAttention
from .settings import ResolvedModel
from .tokenization import TEMPLATES, SceneTokenizer

_MAX_CACHED_SCENES = 64


def load_language_model(resolved: ResolvedModel, device: str, dtype: str) -> tuple[Any, ChatFormat]:
    tokenizer, template = load_pretrained(AutoTokenizer, resolved.language), resolved.settings.template
    if template != "own" or not tokenizer.chat_template:
        tokenizer.chat_template = TEMPLATES["vicuna" if template == "own" else template]
    chat = ChatFormat(tokenizer, {}, resolved.language.options.template_arguments)
    return load_weights(resolved.language, device, dtype, text_only=True), chat


class AddedModules(nn.Module):
    """All the weights that are not the language model's. They stay in float32."""

    def __init__(
        self,
        projectors: Projectors,
        id_inputs: IdEmbeddings,
        id_outputs: IdEmbeddings,
        relations: RelationAttention | None,
    ) -> None:
        super().__init__()
        self.projectors, self.id_inputs, self.id_outputs = projectors, id_inputs, id_outputs
        self.relations = relations

    def list_sensitive_weights(self) -> Iterator[tuple[nn.Module, str]]:
        """Yield the weights for which LoRA's learning rate is too high to preserve a token's meaning."""
        yield from ((mlp[-1], "weight") for mlp in self.projectors.children() if isinstance(mlp, nn.Sequential))
        yield from ((self.id_inputs, "rows"), (self.id_outputs, "rows"))


class Robin3DNetwork:
    def __init__(self, resolved: ResolvedModel, language: Any, chat: ChatFormat) -> None:
        self.language, self.settings = language, resolved.settings
        self._input_embeddings = language.get_input_embeddings()
        self._output_embeddings = language.get_output_embeddings()
        self.device: torch.device = self._input_embeddings.weight.device
        self.supports_tree_attention = supports_tree_attention(language)
        self.tokenizer = SceneTokenizer(chat, get_end_tokens(language, chat), self.settings)
        directory, cache = resolved.feature_directory, resolved.language.options.feature_cache
        self.source: FeatureSource = (
            FeatureFiles(directory)
            if directory
            else BuiltInFeatures(resolved.encoder, self.settings.view_size, self.device, cache)
        )
        self._scenes: LRUCache[tuple[str, str], ObjectFeatures] = LRUCache(_MAX_CACHED_SCENES)
        self.parts = self._initialize_parts()
        if resolved.weights:
            self._load_parts(resolved)
        first_id, config = self.tokenizer.first_id, language.config.get_text_config()
        language.set_input_embeddings(EmbeddingWithIds(self._input_embeddings, self.parts.id_inputs, first_id))
        language.set_output_embeddings(HeadWithIds(self._output_embeddings, self.parts.id_outputs, first_id))
        self._vocabulary_size = config.vocab_size
        config.vocab_size = first_id + self.settings.ids  # beam search reads it

    def restore_vocabulary(self) -> None:
        """Remove the ID tokens from the language model, so that it is saved as a standard checkpoint."""
        self.language.set_input_embeddings(self._input_embeddings)
        self.language.set_output_embeddings(self._output_embeddings)
        self.language.config.get_text_config().vocab_size = self._vocabulary_size

    def encode_scenes(self, scenes: Iterable[Scene | None]) -> tuple[Mapping[Scene | None, list[int]], Tensor]:
        """Return each scene's tokens, and the vectors that negative tokens index. None maps to no tokens."""
        tokens: dict[Scene | None, list[int]] = {None: []}
        features = {name: torch.zeros(0, self.source.widths[name]) for name in FEATURE_NAMES}
        boxes = []
        for scene in dict.fromkeys(filter(None, scenes)):
            objects = self.load_features(scene)
            boxes.append(objects.features["box"].to(self.device))
            ids = [self.tokenizer.first_id + object_id for object_id in objects.ids]
            tokens[scene] = build_object_tokens(ids, 2 * len(features["image"]), self.settings.bonding)
            features = {name: torch.cat([features[name], objects.features[name]]) for name in FEATURE_NAMES}
        tokens_3d, tokens_2d = self.parts.projectors({name: rows.to(self.device) for name, rows in features.items()})
        if self.parts.relations and boxes:
            names = tokens_2d.split(list(map(len, boxes)))
            tokens_3d = tokens_3d + torch.cat(list(map(self.parts.relations, names, boxes, strict=True)))
        return tokens, torch.stack((tokens_3d, tokens_2d), dim=1).flatten(0, 1)

    def embed_tokens(self, tokens: Tensor, vectors: Tensor | None = None) -> Tensor:
        tokens = tokens.to(self.device)
        embeddings: Tensor = self.language.get_input_embeddings()(tokens.clamp(min=0))
        if vectors is None:
            return embeddings
        return embeddings.index_put((tokens < 0,), vectors[~tokens[tokens < 0]].to(embeddings))

    def forward_row(
        self, row: PackedRow, vectors: Tensor, indexes: Sequence[int], with_hidden: bool
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """Return the logits at `indexes` and the hidden states. Without tree attention a row is one sequence."""
        if self.supports_tree_attention:
            mask = row.build_attention_mask()
            output = self.forward_tree(row.tokens, row.positions, mask, vectors, indexes, with_hidden=with_hidden)
            return output.logits[0], output.hidden_states
        inputs = self.embed_tokens(torch.tensor([row.tokens]), vectors)
        output = self.language(inputs_embeds=inputs, use_cache=False, output_hidden_states=with_hidden)
        return output.logits[0, list(indexes)], output.hidden_states

    def forward_tree(
        self,
        tokens: Sequence[int],
        positions: Sequence[int],
        visible: Tensor,
        vectors: Tensor,
        indexes: Sequence[int],
        cache: Any = None,
        with_hidden: bool = False,
    ) -> Any:
        """`visible` is (tokens, cached tokens + tokens). Logits are the largest tensor, so only `indexes` get them."""
        return self.language(
            inputs_embeds=self.embed_tokens(torch.tensor([tokens]), vectors),
            attention_mask=visible[None, None].to(self.device),
            position_ids=torch.tensor([positions], device=self.device),
            **{get_cache_keyword(self.language): cache},
            use_cache=cache is not None,
            logits_to_keep=torch.tensor(indexes, device=self.device),
            output_hidden_states=with_hidden,
        )

    def load_features(self, scene: Scene) -> ObjectFeatures:
        key = scene.name, scene.spec
        if key not in self._scenes:
            objects = self.source.load_features(scene).add_boxes(scene)
            if invalid := [object_id for object_id in objects.ids if not 0 <= object_id < self.settings.ids]:
                raise InputError(
                    f"The scene {scene.name} has the object ID {invalid[0]}, and the model has {self.settings.ids} ID "
                    "tokens. Train one with more: --model-arg ids=N."
                )
            if self.settings.shuffle_features or self.settings.shuffle_positions:
                names = None if self.settings.shuffle_features else ("position", "box")
                objects = objects.shuffle_features(self.settings.seed, scene.spec, names=names)
            self._scenes[key] = objects
        return self._scenes[key]

    @torch.no_grad()
    def _initialize_parts(self) -> AddedModules:
        initial_tokens = torch.tensor(self.tokenizer.choose_initial_tokens(), device=self.device)
        words = self._input_embeddings(initial_tokens)
        sample = self._input_embeddings(torch.linspace(0, self.tokenizer.first_id - 1, 1000, device=self.device).long())
        with torch.random.fork_rng():
            torch.manual_seed(self.settings.seed)
            projectors = Projectors(
                self.source.widths, sample.float().cpu(), self.settings.position_path, self.settings.position_scale
            )
            relations = RelationAttention(sample.shape[1]) if self.settings.relation_attention else None
        outputs = self._output_embeddings.weight[initial_tokens.to(self._output_embeddings.weight.device)]
        return AddedModules(projectors, IdEmbeddings(words), IdEmbeddings(outputs), relations).to(self.device)

    def _load_parts(self, resolved: ResolvedModel) -> None:
        """A model trained with the position path can run without it, but not the reverse."""
        try:
            weights = load_file(str(resolved.weights))
        except (OSError, SafetensorError) as error:
            raise InputError(f"Cannot read {resolved.weights}: {error}") from error
        expected = self.parts.state_dict()
        for name, weight in expected.items():
            if name not in weights or weights[name].shape != weight.shape:
                raise InputError(
                    f"{resolved.weights} has no {name} of the shape {tuple(weight.shape)}. The model was trained "
                    "with other features, other `ids`, or without that part; leave out that --model-arg."
                )
        self.parts.load_state_dict({name: weights[name] for name in expected})


def select_layer(layers: Sequence[Tensor], depth: float) -> Tensor:
    """Return the hidden states at `depth`, which is 0 for the embeddings and 1 for the last layer."""
    return layers[round(depth * (len(layers) - 1))]
