"""Robin3D as a model: scoring, training and checkpoints, on tiny language models."""

import json
import shutil
from collections import Counter
from dataclasses import replace

import pytest
import torch
from pgt_bench.model_adapters.robin3d.decoding import SceneDecoder
from pgt_bench.model_adapters.robin3d.position_loss import Mentions
from pgt_bench.model_adapters.robin3d.settings import Robin3DSettings
from pgt_bench.model_adapters.robin3d.shapes import ObjectCrop
from safetensors.torch import load_file
from torch.nn.functional import normalize

from pgt_bench import evaluate, train
from pgt_bench.adapter_registry import open_adapter, open_trainable
from pgt_bench.errors import DataUnavailableError, InputError
from pgt_bench.scenes import views
from pgt_bench.scenes.built_in import twin_rooms
from pgt_bench.training.recipe import BUILT_IN_RECIPES, find_recipe
from pgt_bench.types import Decoding, Request
from pgt_bench.types.training import FineTuningConfig, LoadedExample, Turn
from tests.support.robin3d_files import PROPOSALS, SCAN, save_image_encoder, save_language_model, write_feature_files

pytestmark = pytest.mark.model

ROOMS = [replace(room, objects=room.objects[:3]) for room in twin_rooms("train", 0, 0)]
FULL_ROOM = twin_rooms("train", 0, 1)[0]
FIRST_ID = f"<OBJ{ROOMS[0].objects[0].id:03d}>"
TURNS = [Turn("A bed?", f"Yes. {FIRST_ID}."), Turn(f"What is {FIRST_ID}?", "No.")]
EXAMPLES = [LoadedExample((), ((TURNS[0],), (TURNS[1],)), ROOMS[0]), LoadedExample((), (tuple(TURNS),), ROOMS[1])]
REQUESTS = [
    Request(f"{side}{index}", prompt, (), Decoding(8), scene=room)
    for side, room in enumerate([*ROOMS, None])
    for index, prompt in enumerate(["A bed?", f"What is {FIRST_ID}?"])
]
TUNING = FineTuningConfig(connector="full", lora_rank=4)


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("robin3d")


@pytest.fixture(scope="module")
def model(model_directory):
    return f"robin3d:{save_language_model('llama', model_directory / 'llama')}"


@pytest.fixture(scope="module")
def tiny_arguments(model_directory):
    encoder = str(save_image_encoder(model_directory / "encoder"))
    return {
        "image_encoder": encoder,
        "view_size": 28,
        "template": "plain",
        "dtype": "float32",
        "feature_cache": model_directory,
    }


def generate_replies(model, arguments, requests=REQUESTS):
    return {reply.key: reply for reply in open_adapter(str(model), "auto", None, arguments).generate(requests)}


def run_training_steps(trainable, steps, learning_rate=3e-3, examples=EXAMPLES):
    optimizer = torch.optim.Adam(
        [weight for weight in trainable.module.parameters() if weight.requires_grad], learning_rate
    )
    for _ in range(steps):
        optimizer.zero_grad()
        trainable.compute_loss(examples).backward()
        optimizer.step()
    return trainable


def render_prompt(trainable, prompt):
    network = trainable._network
    tokens, _ = network.encode_scenes([ROOMS[0]])
    ids = network.tokenizer.tokenize_prompt(Request("", prompt, (), Decoding(8)), tokens[ROOMS[0]][:4])
    return "".join("*" if token < 0 else network.tokenizer.chat.tokenizer.decode([token]) for token in ids)


def test_prompt_is_paper_unless_it_is_switched(model, tiny_arguments):
    paper_prompt = render_prompt(
        open_trainable(model, tiny_arguments | {"template": "own"}, TUNING), "A bed?\nSay yes or no."
    )
    assert paper_prompt.startswith("<s>A chat between")
    assert paper_prompt.endswith(f" USER: A bed?\nSay yes or no.\nObjects:{FIRST_ID}**{FIRST_ID} ASSISTANT:")
    switched = open_trainable(model, tiny_arguments | {"post_vision": False, "instruction_words": 1}, TUNING)
    assert (
        render_prompt(switched, "A bed?\nSay yes or no.") == f"<s>Objects:{FIRST_ID}**{FIRST_ID}\nA bed?\nSay\nAnswer:"
    )
    assert render_prompt(switched, "Any <objects><end>?").count("*") == 2


def test_only_answers_and_their_ends_carry_loss(model, tiny_arguments):
    tokenizer = open_trainable(model, tiny_arguments, TUNING)._network.tokenizer
    sequence = tokenizer.label_conversation(tuple(TURNS), [~0, ~1], 0.5)
    tokens = [token for token, weight in zip(sequence.ids, sequence.weights, strict=True) if weight]
    assert tokenizer.chat.tokenizer.decode(tokens) == f" Yes.{FIRST_ID}.<end> No.<end>"
    assert sum(sequence.weights) == pytest.approx(1)
    assert tokenizer.decode_reply(REQUESTS[0], tokens[:7], cut_off=False).text == f"Yes. {FIRST_ID}."


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize("family", ["llama", "gpt2", "mistral", "bloom"])
def test_sharing_scene_changes_no_loss_and_no_reply(family, tiny_arguments, tmp_path):
    model, arguments = f"robin3d:{save_language_model(family, tmp_path)}", tiny_arguments | {"post_vision": False}
    trainable = run_training_steps(open_trainable(model, arguments, TUNING), 1)
    trainable.module.eval()
    packed_loss = trainable.compute_loss(EXAMPLES).item()
    assert trainable._network.supports_tree_attention == (family in ("llama", "gpt2"))
    trainable._network.supports_tree_attention = False
    halves = [replace(EXAMPLES[0], conversations=(entry,)) for entry in EXAMPLES[0].conversations]
    separate_loss = (
        sum(trainable.compute_loss([half]).item() for half in halves) / 2 + trainable.compute_loss(EXAMPLES[1:]).item()
    )
    assert packed_loss == pytest.approx(separate_loss, rel=1e-4)
    trainable.save(tuned := tmp_path / "tuned")
    batched = generate_replies(tuned, {})
    assert batched == generate_replies(tuned, {"reuse_pictures": False, "batch_size": 1})
    assert len({reply.text for reply in batched.values()}) > 1


@pytest.mark.parametrize("language", ["lora", "full", "frozen"])
def test_checkpoint_loads_to_same_replies_and_can_be_trained_on(language, model, tiny_arguments, tmp_path):
    tuning = TUNING.model_copy(update={"language": language})
    arguments, last_loss = tiny_arguments | {"projector_pace": 0.3, "bonding": False}, None
    for stage, directory in enumerate((tmp_path / "first", tmp_path / "second")):
        trainable = open_trainable(str(tmp_path / "first") if stage else model, arguments, tuning)
        first_loss = trainable.compute_loss(EXAMPLES).item()
        assert not stage or first_loss == pytest.approx(last_loss, rel=1e-4)
        last_loss = run_training_steps(trainable, 3, 1e-3).compute_loss(EXAMPLES).item()
        assert last_loss < first_loss
        expected = {reply.key: reply for reply in SceneDecoder(trainable._network, False).generate_replies(REQUESTS)}
        trainable.save(directory)
        torch.manual_seed(stage)  # no weight may be left to the random state
        assert generate_replies(directory, {}) == expected
    assert not [path for path in tmp_path.rglob("*") if path.suffix in (".bin", ".pt")]


@pytest.fixture(scope="module")
def trained_directory(model, tiny_arguments, model_directory):
    run_training_steps(open_trainable(model, tiny_arguments, TUNING), 40, 1e-2).save(model_directory / "trained")
    return model_directory / "trained"


def test_model_learns_id_token_and_saves_both_embeddings(trained_directory, model, tiny_arguments):
    assert (
        generate_replies(trained_directory, {}, [replace(REQUESTS[0], decoding=Decoding(20))])["00"].text
        == TURNS[0].answer
    )
    start, saved = (
        open_trainable(model, tiny_arguments, TUNING)._network.parts,
        load_file(trained_directory / "robin3d.safetensors"),
    )
    object_id = ROOMS[0].objects[0].id
    for name in ("id_inputs", "id_outputs"):
        assert not torch.allclose(saved[f"{name}.rows"][object_id], getattr(start, name).rows[object_id])


def test_beam_search_generates_id_tokens(trained_directory):
    request = replace(REQUESTS[0], decoding=Decoding(20))
    assert generate_replies(trained_directory, {"beams": 3}, [request])["00"].text == TURNS[0].answer


@pytest.mark.parametrize("switch", ["shuffle_features", "position_path", "bonding", "post_vision"])
def test_switch_changes_replies_and_identity(switch, model, tiny_arguments):
    switched = tiny_arguments | {switch: not getattr(Robin3DSettings(), switch)}
    assert generate_replies(model, switched) != generate_replies(model, tiny_arguments)
    assert (
        open_adapter(model, "auto", None, switched).identity
        != open_adapter(model, "auto", None, tiny_arguments).identity
    )


def test_features_come_from_cache_and_never_from_labels(model, tiny_arguments, monkeypatch):
    expected = generate_replies(model, tiny_arguments)
    monkeypatch.setattr(ObjectCrop, "render_views", None)
    unnamed = {room: tuple(replace(scene_object, label="thing") for scene_object in room.objects) for room in ROOMS}
    requests = [
        replace(entry, scene=entry.scene and replace(entry.scene, objects=unnamed[entry.scene])) for entry in REQUESTS
    ]
    assert generate_replies(model, tiny_arguments, requests) == expected


def test_alignment_maps_object_tokens_to_label_embeddings(model, tiny_arguments):
    network = open_trainable(model, tiny_arguments | {"alignment_rooms": 1}, TUNING)._network
    _, vectors = network.encode_scenes(ROOMS[:1])
    words = network.embed_tokens(torch.arange(network.tokenizer.first_id))
    last_letters = [network.tokenizer.tokenize_name(scene_object.label)[-1] for scene_object in ROOMS[0].objects]
    assert (vectors[1::2] @ normalize(words).T).argmax(dim=1).tolist() == last_letters


def test_pgt_train_runs_two_stages_and_draws_no_image(model, tiny_arguments, tmp_path, monkeypatch):
    monkeypatch.setattr(views, "_render_color", None)
    (recipe := tmp_path / "recipe.yaml").write_text(
        "{tasks: {hroc: 1}, examples: 2, batch: 2, questions: 2, tuning: {connector: full}, eval_tasks: [hroc],"
        " stages: [{}, {tasks: {object_category: 1}}]}"
    )
    arguments = tiny_arguments | {"reply_tokens": 2, "post_vision": False}
    result = train(model, tmp_path / "tuned", recipe=str(recipe), limit=1, model_args=arguments, quiet=True)
    assert result.change.after.gaps == []
    assert result.change.after.summary["model"]["weights"]


def test_paper_recipe_trains_on_robin3ds_files_and_proposal_is_scored_by_its_box(model, tmp_path):
    write_feature_files(tmp_path, proposal_count=20)
    row = {"scene_id": SCAN, "obj_id": 17, "prompt": "Which is the chair?", "caption": "<OBJ017>."}
    (annotations := tmp_path / "scanrefer_mask3d_train.json").write_text(json.dumps([row]))
    described = {
        "scene_id": "scene0012_00",
        "object_id": "0",
        "object_name": "chair",
        "ann_id": "0",
        "description": "a",
    }
    for path in tmp_path.glob("*.pt"):  # the same scan again, under the name of a room for testing
        content = torch.load(path, weights_only=True)
        torch.save(content | {key.replace("0011", "0012"): value for key, value in content.items()}, path)
    (tmp_path / "ScanRefer_filtered_val.json").write_text(json.dumps([described]))
    (recipe := tmp_path / "recipe.yaml").write_text(
        "{base: robin3d-vicuna, epochs: 30, learning_rate: 0.01, eval_tasks: [scanrefer],"
        " tuning: {gradient_checkpointing: false}}"
    )
    arguments = {"features": str(tmp_path), "template": "plain", "reply_tokens": 6, "dtype": "float32"}
    options = {"instructions": annotations, "scenes": tmp_path / PROPOSALS, "data": tmp_path, "model_args": arguments}
    train(model, tmp_path / "tuned", recipe=str(recipe), quiet=True, **options)
    run = evaluate(tmp_path / "tuned", "scanrefer", output=tmp_path / "run", data=tmp_path, scenes=tmp_path / PROPOSALS)
    [sample] = map(json.loads, (run.folder / "samples.jsonl").read_text().splitlines())
    assert (sample["reply"], sample["correct"]) == ("<OBJ017>.", True)


@pytest.mark.parametrize("name", [name for name in BUILT_IN_RECIPES if name.startswith("robin3d")])
def test_recipes_model_arguments_are_settings(name):
    settings = {key: value for key, value in find_recipe(name).model_args.items() if key != "dtype"}
    assert Robin3DSettings(**settings).model_fields_set


@pytest.mark.parametrize("name", ["robin3d-no-adversarial", "robin3d-no-diverse"])
def test_ablation_differs_from_main_recipe_in_its_tasks_alone(name):
    def dump_without_tasks(recipe):
        return [stage.model_dump(exclude={"tasks", "parameters"}) for stage in find_recipe(recipe).resolve_stages()]

    assert dump_without_tasks(name) == dump_without_tasks("robin3d")


def find_mentions(network, room, question):
    tokens = network.tokenizer.label_conversation(
        (Turn(question, "No."),), network.encode_scenes([room])[0][room], 1
    ).ids
    (mentions := Mentions()).add_sequence(network, room, tokens, range(len(tokens) - 1), 1)
    return tokens, mentions


def test_position_loss_finds_each_objects_last_token_and_each_unambiguous_name(model, tiny_arguments):
    labels = ["table", "table lamp", "bed", "chair", "chair"]
    scene_objects = (
        replace(scene_object, label=label) for scene_object, label in zip(FULL_ROOM.objects, labels, strict=False)
    )
    room = replace(FULL_ROOM, objects=tuple(scene_objects))
    question = "Is the table lamp or a chair by the bed, the bed or the table?"
    network = open_trainable(model, tiny_arguments | {"post_vision": False}, TUNING)._network
    tokens, mentions = find_mentions(network, room, question)
    assert [tokens[index] - network.tokenizer.first_id for index in mentions.listed] == [
        entry.id for entry in room.objects
    ]
    assert all(tokens[index - 1] < 0 for index in mentions.listed)
    named = [
        [scene_object.label for scene_object in (entry.scene_object, *entry.previous)]
        for entry in mentions.named.values()
    ]
    assert named == [["table lamp"], ["bed", "table lamp"], ["table", "bed", "table lamp"]]
    assert [tokens[index] for index in mentions.named] == [network.tokenizer.tokenize_name(row[0])[-1] for row in named]
    # A question that comes before the objects cannot know where they are.
    assert not find_mentions(open_trainable(model, tiny_arguments, TUNING)._network, room, question)[1].named


def test_position_loss_ignores_packing_decreases_and_resumes(model, tiny_arguments, tmp_path):
    arguments = tiny_arguments | {"post_vision": False}
    entry, other = (
        label for label, count in Counter(scene_object.label for scene_object in FULL_ROOM.objects).most_common()[-2:]
    )
    turns = [Turn(f"Is the {entry} by the {other}?", "No."), Turn(f"Is the {entry} there?", "Yes.")]
    examples = [LoadedExample((), tuple((turn,) for turn in turns), FULL_ROOM)]
    trainable = open_trainable(model, arguments | {"placing_weight": 1}, TUNING)
    first = trainable.compute_loss(examples).item()
    assert first > open_trainable(model, arguments, TUNING).compute_loss(examples).item() + 10
    separate_loss = [trainable.compute_loss([replace(examples[0], conversations=((turn,),))]).item() for turn in turns]
    assert first == pytest.approx(sum(separate_loss) / 2, rel=1e-4)
    last = run_training_steps(trainable, 15, 1e-2, examples).compute_loss(examples).item()
    assert last < first / 2
    trainable.save(tmp_path)
    later = open_trainable(str(tmp_path), {"dtype": "float32"}, TUNING)
    assert later.compute_loss(examples).item() == pytest.approx(last, rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bondng": False}, "bondng"),
        ({"ids": 5}, "other `ids`"),
        ({"features": "nowhere"}, "nowhere has no scannet_mask3d"),
        ({"features": "nowhere", "alignment_rooms": 3}, "needs the built-in features"),
    ],
)
def test_arguments_that_do_not_fit_are_rejected(trained_directory, arguments, message):
    with pytest.raises(InputError, match=message):
        generate_replies(trained_directory, arguments)


@pytest.mark.parametrize("part", ["robin3d.safetensors", "language"])
def test_directory_that_was_copied_in_part_is_rejected(trained_directory, tmp_path, part):
    shutil.copytree(trained_directory, tmp_path / "copy", ignore=shutil.ignore_patterns(part))
    with pytest.raises(InputError, match=f"has no {part}"):
        generate_replies(tmp_path / "copy", {})


def test_unsupported_inputs_are_rejected(model, tiny_arguments, tmp_path):
    with pytest.raises(InputError, match="pgt_count has no scenes"):
        evaluate(model, "pgt_count", output=tmp_path / "run", model_args=tiny_arguments, quiet=True)
    with pytest.raises(InputError, match="images without a scene"):
        train(model, tmp_path / "tuned", recipe="paper", model_args=tiny_arguments)
    with pytest.raises(InputError, match="projectors untrained"):
        open_trainable(model, tiny_arguments, FineTuningConfig())
    with pytest.raises(InputError, match="has 2 ID tokens"):
        generate_replies(model, tiny_arguments | {"ids": 2})
    with pytest.raises(DataUnavailableError, match="boxes only"):
        generate_replies(model, tiny_arguments, [replace(REQUESTS[0], scene=replace(ROOMS[0], geometry=None))])
    with pytest.raises(InputError, match="more than the language model takes"):
        open_trainable(model, tiny_arguments, TUNING).compute_loss(
            [LoadedExample((), ((Turn("a" * 3000, "b"),),), ROOMS[0])]
        )
    assert (
        "model takes 2,048"
        in generate_replies(model, tiny_arguments, [replace(REQUESTS[0], prompt="a" * 3000)])["00"].error
    )
