"""`augment` writes the schema that it reads, and `generate` and `augment` delete only their own files."""

import json
from base64 import b64encode

import pytest
from PIL import Image

from pgt_bench.atomic_write import get_temporary_path
from pgt_bench.errors import InputError
from pgt_bench.training.chat_records import get_messages, list_media
from pgt_bench.training.example_loading import load_example
from pgt_bench.training.instructions import open_llava
from pgt_bench.training.mixing import MixingConfig
from pgt_bench.training.task_mixture import TaskMixture
from pgt_bench.workflows import export

pytestmark = pytest.mark.rendering

URL = "https://example.invalid/desk.png"


def build_sharegpt(question, *prefix):
    return [*prefix, {"from": "human", "value": question}, {"from": "gpt", "value": "A desk."}]


def build_messages(content, *prefix):
    return [*prefix, {"role": "user", "content": content}, {"role": "assistant", "content": "A desk."}]


def build_parts(image_part):
    return {"messages": build_messages([image_part, {"type": "text", "text": "What?"}])}


EDITABLE = {
    "llava": {"id": 7, "image": "desk.png", "source": "x", "conversations": build_sharegpt("What?\n<image>")},
    "system": {"image": "desk.png", "conversations": build_sharegpt("<image>", {"from": "system", "value": "Oui."})},
    "sharegpt": {"images": ["desk.png"], "conversations": build_sharegpt("<image>What?")},
    "swift": {"messages": build_messages("<image>What?", {"role": "system", "content": "Hi"}), "images": ["desk.png"]},
    "cell": {"messages": build_messages("<image>What?"), "images": [{"bytes": None, "path": "desk.png"}]},
    "tag": {"conversations": build_sharegpt("Picture 1: <img>desk.png</img>\nWhat?")},
    "path part": build_parts({"type": "image", "path": "desk.png"}),
    "qwen part": build_parts({"type": "image", "image": "desk.png", "max_pixels": 99}),
    "trl part": build_parts({"type": "image"}) | {"images": ["desk.png"]},
    "openai": build_parts({"type": "image_url", "image_url": {"url": "DATA_URL", "detail": "low"}}),
    "data url": {"messages": build_messages("<image>What?"), "images": ["DATA_URL"]},
    "completion": {"images": ["desk.png"], "prompt": build_messages("What?")[:1], "completion": build_messages("")[1:]},
}
UNEDITABLE = {
    "tiny": {"messages": build_messages("<image>What?"), "images": ["tiny.png"]},
    "url": {"messages": build_messages("<image>What?"), "images": [URL]},
    "video": {"video": "clip.mp4", "conversations": build_sharegpt("<video>\nWhat?")},
    "frames": {"videos": [["desk.png"]], "audios": ["clip.mp4"], "messages": build_messages("<video><audio>")},
    "both": {"images": ["desk.png"], "videos": ["clip.mp4"], "messages": build_messages("<image><video>")},
    "video part": build_parts({"type": "video", "video": "clip.mp4"}),
    "preference": {"images": ["desk.png"], "messages": build_messages("<image>"), "rejected_response": "A cat."},
}


def run_augment(directory, record, mode, share=1):
    Image.new("RGB", (200, 150), "gray").save(directory / "desk.png")
    Image.new("RGB", (1, 1)).save(directory / "tiny.png")
    (directory / "clip.mp4").write_bytes(b"video")
    data_url = "data:image/png;base64," + b64encode((directory / "desk.png").read_bytes()).decode()
    (source := directory / "in.jsonl").write_text(json.dumps(record).replace("DATA_URL", data_url))
    mixing = MixingConfig(mode=mode, share=share)
    path, _ = export.write_augmented(open_llava(source), TaskMixture({"pgt_count": 1}), mixing, directory / "out")
    return json.loads(source.read_text()), json.loads(path.read_text()), open_llava(path)


def remove_link(record):
    return json.loads(json.dumps(record).replace("source/", ""))


@pytest.mark.parametrize("name", EDITABLE | UNEDITABLE)
def test_add_keeps_the_record_and_its_paths_resolve(tmp_path, name):
    original, (retained, added), output = run_augment(tmp_path, (EDITABLE | UNEDITABLE)[name], "add")
    assert remove_link(retained) == original
    paths = [location for _, location in list_media(retained) if ":" not in location]
    assert all((tmp_path / "out" / path).is_file() for path in paths)
    assert added.keys() - {"image", "images"} <= original.keys()
    assert load_example(output.get_example(1)) == load_example(TaskMixture({"pgt_count": 1}).get_example(0))


@pytest.mark.parametrize("name", EDITABLE)
def test_overlay_changes_only_the_image_and_appends_one_exchange(tmp_path, name):
    original, [overlaid], output = run_augment(tmp_path, EDITABLE[name], "overlay")
    [(_, old_location)], [(_, new_location)] = list_media(original), list_media(overlaid)
    restored = json.loads(json.dumps(overlaid).replace(new_location, old_location))
    assert get_messages(restored)[:-2] == get_messages(original)
    key = next(key for key in ("conversations", "messages", "completion") if key in original)
    assert restored | {key: restored[key][:-2]} == original
    assert [turn.keys() for turn in restored[key][-2:]] == [original[key][-1].keys()] * 2
    [image] = (picture.draw() for picture in output.get_example(0).pictures)
    assert image.size == (200, 150) and len(image.getcolors(2**24)) > 3


@pytest.mark.parametrize("name", EDITABLE)
def test_replace_writes_the_schema_of_the_replaced_record(tmp_path, name):
    original, [generated], output = run_augment(tmp_path, EDITABLE[name], "replace")
    assert {key: type(value) for key, value in generated.items()} == {
        key: type(value) for key, value in original.items() if key != "source"
    }
    assert json.dumps(generated).count("<image>") == json.dumps(original).count("<image>")
    assert load_example(output.get_example(0)) == load_example(TaskMixture({"pgt_count": 1}).get_example(0))


@pytest.mark.parametrize("name", UNEDITABLE)
def test_overlay_keeps_records_that_it_cannot_edit(tmp_path, name):
    original, [retained], _ = run_augment(tmp_path, UNEDITABLE[name], "overlay")
    assert remove_link(retained) == original


@pytest.mark.parametrize("name", ["images/mine.png", "source", ".lock"])
def test_export_keeps_user_files_beside_an_interrupted_export(tmp_path, name):
    get_temporary_path(tmp_path / "data.json").touch()
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="not an empty directory"):
        export.write_llava(export.iterate_exported_items(TaskMixture({"pgt_count": 1})), 1, tmp_path)
    assert (tmp_path / name).read_text() == "mine"
