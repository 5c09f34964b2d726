from pgt_bench.reports.contact_sheets import select_preview_items
from pgt_bench.types import Answer, Item, ItemSet, Picture


def build_item(item_id, spec, **sets):
    return Item(item_id, (Picture(spec, draw=None),), "How many?", Answer("number", "1"), spec, sets=sets)


def list_preview_ids(items, limit):
    return [item.id for item in select_preview_items(items, limit)]


def test_preview_takes_one_question_for_each_image():
    items = ItemSet(lambda image: [build_item(f"{image}.{index}", str(image)) for index in range(24)])
    assert list_preview_ids(items, 3) == ["0.0", "1.0", "2.0"]


def test_preview_keeps_twins_whole_and_adjacent():
    def build_block(room):
        return [build_item(f"{room}.{n}{side}", f"{room}{side}", twin=f"{room}.{n}") for side in "ab" for n in range(4)]

    assert list_preview_ids(ItemSet(build_block), 3) == ["0.0a", "0.0b", "1.0a", "1.0b"]


def test_preview_repeats_an_image_if_the_task_has_no_other():
    assert list_preview_ids(ItemSet(lambda index: [build_item(str(index), "only")]), 3) == ["0", "1", "2"]
