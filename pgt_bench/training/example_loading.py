"""Renders or decodes the images of a training example."""

from pgt_bench.pictures.loading import build_loaded_image
from pgt_bench.types.training import Example, LoadedExample


def load_example(example: Example) -> LoadedExample:
    images = tuple(build_loaded_image(picture.draw()) for picture in example.pictures)
    return LoadedExample(images, example.conversations, example.scene)
