"""What carries loss, and which weights learn, on each family's real architecture."""

from itertools import product

import pytest
import torch
from pgt_bench.model_adapters.common.chat import ChatFormat
from pgt_bench.model_adapters.hf.loss_masks import ConversationLabeler
from transformers import AutoProcessor

from pgt_bench.adapter_registry import open_trainable
from pgt_bench.errors import InputError
from pgt_bench.training.recipe import find_recipe
from pgt_bench.types.training import FineTuningConfig, LoadedExample, Turn
from tests.model_adapters.test_transformers_adapter import TALL, WIDE
from tests.support.tiny_models import PLAIN_FAMILIES, build_tiny_model, save_tiny_model

pytestmark = pytest.mark.model

FAMILIES = ["smolvlm", "qwen2_5_vl", "qwen3_vl", "llava", "internvl", *PLAIN_FAMILIES]
every_family = pytest.mark.parametrize("family", FAMILIES)
TWO_TURNS = (Turn("Where is it? left or <image>?", "left"), Turn("How many?", "3", weight=2))


@pytest.fixture(scope="module")
def trainable(tmp_path_factory):
    directories = {family: save_tiny_model(family, tmp_path_factory.mktemp(family)) for family in FAMILIES}
    arguments = {"device": "cpu", "dtype": "float32"}
    return lambda family, tuning=None, **overrides: open_trainable(
        str(directories[family]), arguments | overrides, tuning or FineTuningConfig()
    )


def decode_loss_tokens(processor, conversation, end_token=None):
    labeler = ConversationLabeler(ChatFormat(processor, {}, {}), {end_token or processor.tokenizer.eos_token_id})
    sequence = labeler.label_conversation(conversation, 1)
    assert sum(sequence.weights) == pytest.approx(sum(turn.weight for turn in conversation))
    return processor.tokenizer.decode(
        [token for token, weight in zip(sequence.ids, sequence.weights, strict=True) if weight]
    )


@every_family
def test_only_answers_and_their_end_of_turn_carry_loss(family):
    _, processor = build_tiny_model(family)
    processor.tokenizer.pad_token = processor.tokenizer.eos_token
    assert decode_loss_tokens(processor, TWO_TURNS) == " left<end> 3<end>"
    assert decode_loss_tokens(processor, (Turn("A much longer question. " * 9, "left"),)) == " left<end>"


def test_end_of_truncated_answer_carries_no_loss():
    _, processor = build_tiny_model("smolvlm")
    conversation = (Turn("Describe it.", "A dog and", is_complete=False), Turn("How many?", "3"))
    assert decode_loss_tokens(processor, conversation) == " A dog and 3<end>"


def test_template_without_end_of_turn_gets_one():
    _, processor = build_tiny_model("llava")
    processor.chat_template = processor.chat_template.replace("<end>", " ")
    assert decode_loss_tokens(processor, TWO_TURNS) == " left<end> 3<end>"


def test_labels_of_smolvlms_own_processor():
    processor = AutoProcessor.from_pretrained("HuggingFaceTB/SmolVLM-256M-Instruct")
    end = processor.tokenizer.convert_tokens_to_ids("<end_of_utterance>")
    assert decode_loss_tokens(processor, TWO_TURNS, end) == " left<end_of_utterance> 3<end_of_utterance>"


@every_family
def test_loss_is_that_of_transformers_own_forward_pass(family, trainable):
    model, processor = build_tiny_model(family)
    user = [{"type": "image", "image": WIDE.image}, {"type": "text", "text": "Where?"}]
    messages = [{"role": "user", "content": user}, {"role": "assistant", "content": [{"type": "text", "text": "left"}]}]
    inputs = processor.apply_chat_template(messages, tokenize=True, return_dict=True, return_tensors="pt")
    labels = inputs["input_ids"].clone()
    labels[:, : -len(" left") - 1] = -100
    actual = trainable(family).compute_loss([LoadedExample((WIDE,), ((Turn("Where?", "left"),),))])
    torch.testing.assert_close(actual, model(**inputs, labels=labels).loss, atol=1e-3, rtol=1e-3)


@every_family
def test_questions_that_share_image_or_batch_do_not_see_each_other(family, trainable):
    model = trainable(family)
    questions = [
        (Turn("Where?", "left"),),
        (Turn("Where is it, would you say?", "on the right"),),
        (Turn("Is it?", "no"),),
    ]
    separate_losses = [model.compute_loss([LoadedExample((WIDE, TALL), (question,))]) for question in questions]
    text_only = LoadedExample((), (TWO_TURNS,))
    packed_loss = model.compute_loss([text_only, LoadedExample((WIDE, TALL), tuple(questions))])
    torch.testing.assert_close(
        packed_loss, sum(separate_losses) / 3 + model.compute_loss([text_only]), atol=1e-3, rtol=1e-3
    )


def test_plain_and_packed_losses_are_equal(trainable):
    examples = [LoadedExample((WIDE, TALL), (TWO_TURNS, TWO_TURNS[1:])), LoadedExample((), (TWO_TURNS,))]
    plain, packed = (trainable("qwen2_5_vl", reuse_pictures=reuse).compute_loss(examples) for reuse in (False, True))
    torch.testing.assert_close(plain, packed, atol=1e-3, rtol=1e-3)


def test_encoder_decoder_has_loss_of_its_own_forward_pass(tmp_path):
    model, processor = build_tiny_model("t5gemma2")
    inputs = processor(
        text="<s>user: <boi>Where?<end>assistant:", images=[WIDE.image], add_special_tokens=False, return_tensors="pt"
    )
    labels = processor.tokenizer("left<end>", add_special_tokens=False, return_tensors="pt")["input_ids"]
    tuned = open_trainable(str(save_tiny_model("t5gemma2", tmp_path)), {"dtype": "float32"}, FineTuningConfig())
    actual = tuned.compute_loss([LoadedExample((WIDE,), ((Turn("Where?", "left"),),))])
    torch.testing.assert_close(actual, model(**inputs, labels=labels).loss, atol=1e-3, rtol=1e-3)
    assert list_trained_weights(tuned)


def list_trained_weights(model):
    model.compute_loss([LoadedExample((WIDE,), (TWO_TURNS,))]).backward()
    return [name for name, weight in model.module.named_parameters() if weight.grad is not None]


@pytest.mark.parametrize("family", FAMILIES[:-1])  # the tiny Qwen3.5 has linear attention in one of its two layers
def test_paper_recipe_trains_only_language_models_attention(family, trainable):
    names = list_trained_weights(trainable(family, find_recipe("paper").tuning))
    assert len(names) == 2 * 3 * 2  # layers, projections, LoRA matrices
    assert all("lora_" in name and ("language_model" in name or "text_model" in name) for name in names)


@pytest.mark.parametrize(
    ("family", "method"), [pair for pair in product(FAMILIES, ["lora", "full"]) if pair != ("gemma3", "lora")]
)
def test_connector_and_vision_tower_are_chosen_by_role(family, method, trainable):
    def is_connector(name):
        return any(word in name for word in ("connector", "projector", "merger"))

    connector = list_trained_weights(trainable(family, FineTuningConfig(language="frozen", connector=method)))
    assert connector and all(map(is_connector, connector))
    vision = list_trained_weights(
        trainable(family, FineTuningConfig(language="frozen", vision=method, gradient_checkpointing=True))
    )
    assert vision and all("vis" in name and not is_connector(name) for name in vision)


@pytest.mark.parametrize(("tuning", "encodings"), [(FineTuningConfig(), 1), (FineTuningConfig(connector="full"), 2)])
def test_features_are_cached_only_while_they_cannot_change(trainable, tuning, encodings):
    model, calls = trainable("llava", tuning), []
    model.module.get_base_model().model.vision_tower.register_forward_hook(lambda *_: calls.append(1))
    for _ in range(2):
        list_trained_weights(model)
    assert len(calls) == encodings


def test_fused_lora_pass_returns_pefts_loss_and_gradients(trainable, monkeypatch):
    def compute_gradients():
        torch.manual_seed(0)
        model = trainable("llava")
        weights = [weight for weight in model.module.parameters() if weight.requires_grad]
        for weight in weights:
            torch.nn.init.normal_(weight, std=0.1)
        loss = model.compute_loss([LoadedExample((WIDE,), (TWO_TURNS,))])
        return loss, torch.autograd.grad(loss, weights)

    fused = compute_gradients()
    monkeypatch.setattr("pgt_bench.model_adapters.hf.trainable_modules.fuse_lora", lambda _: None)
    torch.testing.assert_close(fused, compute_gradients(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("tuning", [FineTuningConfig(), FineTuningConfig(connector="full")])
def test_mixed_precision_returns_nearly_loss_of_float32_and_learns_in_float32(trainable, tuning, monkeypatch):
    monkeypatch.setattr("pgt_bench.model_adapters.hf.training.can_train_in_bfloat16", lambda _: True)
    examples = [LoadedExample((WIDE,), (TWO_TURNS, TWO_TURNS[:1]))]
    mixed, exact = trainable("smolvlm", tuning, dtype="auto"), trainable("smolvlm", tuning)
    assert 0 < abs(mixed.compute_loss(examples) / exact.compute_loss(examples) - 1) < 0.05
    assert {weight.dtype for weight in mixed.module.parameters() if weight.requires_grad} == {torch.float32}


def test_mistyped_layer_is_rejected(trainable):
    with pytest.raises(InputError, match="Did you mean 'q_proj'"):
        trainable("llava", FineTuningConfig(lora_layers=("qproj",)))
