"""What lets Robin3D learn relations: relation attention, two auxiliary losses and the small language model."""

from dataclasses import replace

import pytest
import torch
from pgt_bench.model_adapters.robin3d.coordinate_loss import CoordinateLoss
from pgt_bench.model_adapters.robin3d.packing import Branch
from pgt_bench.model_adapters.robin3d.references import ReferenceResolver
from pgt_bench.model_adapters.robin3d.relation_attention import RelationAttention, compute_pair_features
from pgt_bench.model_adapters.robin3d.settings import resolve_model

from pgt_bench.adapter_registry import get_capabilities, open_adapter, open_trainable
from pgt_bench.errors import InputError
from pgt_bench.scenes.built_in import generate_hard_twins
from pgt_bench.scenes.built_in.hard_twins import PAINTS
from pgt_bench.scenes.relations import compute_box_distance
from pgt_bench.types import Decoding, Request
from pgt_bench.types.scene import Scene, SceneObject
from pgt_bench.types.training import FineTuningConfig, LoadedExample, Turn
from tests.model_adapters.test_robin3d import run_training_steps
from tests.support.robin3d_files import save_image_encoder

pytestmark = pytest.mark.model

TUNING = FineTuningConfig(language="full", connector="full")
OBJECTS = (
    SceneObject(3, "bench", (0, 0, 0), (1, 1, 0.25), (1, 0.5, 0.5)),
    SceneObject(5, "vase", PAINTS["red"], (1, 1.6, 0.2), (0.2, 0.2, 0.4)),
    SceneObject(8, "vase", PAINTS["blue"], (5, 5, 0.2), (0.2, 0.2, 0.4)),
    SceneObject(9, "toy car", (0, 0, 0), (1, 2.4, 0.1), (0.2, 0.2, 0.2)),
)
BOXES = torch.tensor([(*entry.center, *entry.size) for entry in OBJECTS])
ROOM = generate_hard_twins("train", 0, 0)[0]
ROOM = replace(ROOM, objects=tuple({entry.label: entry for entry in ROOM.objects[:5]}.values()))
FIRST, SECOND = sorted(ROOM.objects, key=lambda entry: entry.id)[:2]
TURNS = [
    Turn(f"Find the {SECOND.label} that is near the {FIRST.label}.", 'It is "far from". <OBJ012>.'),
    Turn("Look for: red vase; toy car.", "No; Yes. <OBJ001>, <OBJ002>, and <OBJ007>."),
]
EXAMPLES = [LoadedExample((), tuple((turn,) for turn in TURNS), ROOM)]


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    directory = tmp_path_factory.mktemp("robin3d")
    features = {"image_encoder": str(save_image_encoder(directory)), "view_size": 28, "feature_cache": directory}
    return features | {"dtype": "float32", "post_vision": False, "relation_attention": True, "reference_weight": 1}


@pytest.fixture(scope="module")
def trainable(arguments):
    return open_trainable("robin3d:small", arguments, TUNING)


def test_first_pair_feature_is_box_distance():
    expected = [[compute_box_distance(first, second) for second in OBJECTS] for first in OBJECTS]
    torch.testing.assert_close(compute_pair_features(BOXES)[..., 0], torch.tensor(expected))


def test_relation_attention_names_neighbors_wherever_the_scene_is():
    attention, names = RelationAttention(256), torch.eye(4, 256)
    context = attention(names, BOXES)
    assert context[0, 1] > 0.2 > abs(context[0, 2])
    assert context[2].norm() < 0.02
    moved = BOXES[:, [1, 0, 2, 4, 3, 5]] + torch.tensor([7, -2, 1, 0, 0, 0])
    torch.testing.assert_close(attention(names, moved), context, atol=1e-5, rtol=0)


def test_scenes_of_one_batch_do_not_attend_to_each_other(trainable):
    network, other = trainable._network, replace(ROOM, name="other", objects=ROOM.objects[:2])
    alone = network.encode_scenes([ROOM])[1]
    torch.testing.assert_close(network.encode_scenes([ROOM, other])[1][: len(alone)], alone)


def test_shuffled_positions_keep_each_objects_appearance(trainable, arguments):
    shuffled_arguments = arguments | {"shuffle_positions": True}
    shuffled = open_trainable("robin3d:small", shuffled_arguments, TUNING)._network.load_features(ROOM).features
    original = trainable._network.load_features(ROOM).features
    assert {name for name in original if not torch.equal(original[name], shuffled[name])} == {"position", "box"}
    assert get_capabilities(open_adapter("robin3d:small", "auto", None, shuffled_arguments)).shuffles_objects


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("vase; toy car; piano", [[5, 8], [9], []]),
        ("red vase; green vase", [[5], []]),
        ("<OBJ008> is a vase; <OBJ008> is a bench", [[8], []]),
        ("the vase that is far from the bench", [[5, 8], [8]]),
        ("the blue vase that is close to the bench", [[8], []]),
        ("the toy car that is near the bench", [[9], None]),
    ],
)
def test_each_phrase_refers_to_the_objects_that_fit_it(trainable, text, expected):
    tokenizer = trainable._network.tokenizer
    resolver = ReferenceResolver(tokenizer, trainable._network.settings)
    references = resolver.resolve_references(Scene("", "", OBJECTS), tokenizer.chat.tokenize(text))
    assert [entry.referents and [referent.id for referent in entry.referents] for entry in references] == expected


def test_each_list_of_ids_follows_the_order_of_the_question(trainable):
    tokenizer = trainable._network.tokenizer
    turn = Turn("toy car, bench or red vase?", "Bench. <OBJ003>, <OBJ005>, and <OBJ009>; <OBJ003> and <OBJ009>.")
    sequence = tokenizer.label_conversation((turn,), [~0, ~1, tokenizer.first_id], 1)
    ordered = trainable.module["reference"].order_ids(sequence, Scene("", "", OBJECTS))
    ids = [token - tokenizer.first_id for token in ordered.ids[-15:] if token >= tokenizer.first_id]
    assert ids == [9, 3, 5, 9, 3]


@pytest.mark.parametrize(
    ("question", "answer", "anchor"),
    [
        ("Which is nearer to the bench, the toy car or the lamp?", "Toy car.", "bench"),
        ("Of the bench and the toy car, which is closer to the lamp?", "Toy car.", "lamp"),
        ("Compare the lamp with the bench. Which is nearer the toy car?", "Bench.", "toy car"),
        ("Look for: bench; toy car; lamp.", "Yes; Yes; Yes.", None),
        ("Which is nearer to the vase, the toy car or the lamp?", "Lamp.", None),  # there are two vases
    ],
)
def test_coordinate_loss_locates_each_unique_name_and_the_anchor(trainable, question, answer, anchor):
    scene = Scene("", "", (*OBJECTS, SceneObject(11, "lamp", (0, 0, 0), (4, 3, 0.5), (0.3, 0.3, 1))))
    tokenizer, loss = trainable._network.tokenizer, CoordinateLoss(trainable._network)
    sequence = tokenizer.label_conversation((Turn(question, answer),), [~0, ~1, tokenizer.first_id], 1)
    layers = [torch.ones(1, len(sequence.ids), 128, requires_grad=True) for _ in range(5)]
    for weight in loss.parameters():
        weight.data.zero_()
    loss(layers, [Branch(sequence, range(len(sequence.ids)), scene, 1)]).backward()
    # With zero probes, the gradient of a bias is -2 times the sum of its targets.
    centers = {entry.label: torch.tensor(entry.center[:2]) - 2.7 for entry in scene.objects if entry.label != "vase"}
    expected = sum(center for label, center in centers.items() if label in question)
    torch.testing.assert_close(loss.named.bias.grad[:2] / -2, expected)
    if anchor:
        torch.testing.assert_close(loss.anchor.bias.grad / -2, centers[anchor])
    else:
        assert loss.anchor.bias.grad is None


def test_coordinate_loss_requires_objects_before_the_question(arguments):
    with pytest.raises(InputError, match="coordinate_weight needs post_vision=false"):
        resolve_model("robin3d:small", arguments | {"post_vision": True, "coordinate_weight": 1})


@pytest.mark.parametrize(
    ("setting", "post_vision"), [("reference_weight", False), ("reference_weight", True), ("coordinate_weight", False)]
)
def test_auxiliary_loss_is_added_and_ignores_packing(arguments, setting, post_vision):
    plain, trainable = (
        open_trainable("robin3d:small", arguments | {"post_vision": post_vision, setting: weight}, TUNING)
        for weight in (0, 1)
    )
    loss = trainable.compute_loss(EXAMPLES).item()
    assert loss > plain.compute_loss(EXAMPLES).item() + 1
    separate = [trainable.compute_loss([LoadedExample((), ((turn,),), ROOM)]).item() for turn in TURNS]
    assert loss == pytest.approx(sum(separate) / 2, rel=1e-4)


def test_small_model_learns_answers_and_writes_them_after_loading(arguments, tmp_path):
    trainable = run_training_steps(open_trainable("robin3d:small", arguments, TUNING), 60, 1e-2, EXAMPLES)
    loss = trainable.compute_loss(EXAMPLES).item()
    trainable.save(tmp_path)
    options = {key: arguments[key] for key in ("dtype", "feature_cache")}
    assert open_trainable(str(tmp_path), options, TUNING).compute_loss(EXAMPLES).item() == pytest.approx(loss, rel=1e-3)
    requests = [Request(str(index), turn.question, (), Decoding(16), scene=ROOM) for index, turn in enumerate(TURNS)]
    replies = {reply.key: reply.text for reply in open_adapter(str(tmp_path), "auto", None, options).generate(requests)}
    assert [replies[request.key].lower() for request in requests] == [turn.answer.lower() for turn in TURNS]


def test_identity_records_an_optional_setting_only_if_it_is_set(arguments):
    identity = resolve_model("robin3d:small", arguments).build_identity("float32")
    assert identity["relation_attention"]
    assert "shuffle_positions" not in identity
