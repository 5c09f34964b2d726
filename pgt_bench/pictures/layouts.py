"""A layout is an image's markers without its background, so that the same question can be put on any photo."""

import json
from typing import NamedTuple

from PIL import Image

from pgt_bench.pictures.markers import Marker, draw_markers
from pgt_bench.types import Picture


class Layout(NamedTuple):
    markers: tuple[Marker, ...]
    keep_proportions: bool = False  # the answer depends on distances, so the layout must not be stretched

    def drawn_on(self, image: Image.Image) -> Image.Image:
        return draw_markers(image, self.markers, self.keep_proportions)

    def build_picture(self, background: Picture) -> Picture:
        spec = json.dumps({"background": background.spec, **self._asdict()}, separators=(",", ":"))
        return Picture(spec, lambda: self.drawn_on(background.draw()))


def layout_of(picture: Picture) -> Layout:
    """Return the layout of an image made by `Layout.build_picture`."""
    spec = json.loads(picture.spec)
    return Layout(tuple(Marker(*fields) for fields in spec["markers"]), spec["keep_proportions"])
