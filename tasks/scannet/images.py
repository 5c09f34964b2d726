"""A scan's views. Cameras are chosen at render time, so a model that takes objects never pays for them."""

from functools import lru_cache, partial
from io import BytesIO

from cachetools import LRUCache, cached
from PIL import Image

from pgt_bench.hashing import compute_digest
from pgt_bench.scenes.views import SceneViews, scene_views
from pgt_bench.types import Picture
from pgt_bench.types.scene import Scene

_PNG_CACHE_BYTES = 2**28  # a benchmark uses each scan many times, and rendering it reads its mesh


def build_scan_images(scene: Scene, perspectives: int) -> tuple[Picture, ...]:
    """Return the top view, then the perspective views."""
    return tuple(
        Picture(
            compute_digest("scan view", scene.spec, perspectives, index),
            partial(_load_view, scene, perspectives, index),
        )
        for index in range(1 + perspectives)
    )


@lru_cache(maxsize=2048)  # all of ScanNet. Views hold no pixels
def get_scan_views(scene: Scene, perspectives: int) -> SceneViews:
    return scene_views(scene, perspectives=perspectives)


def _load_view(scene: Scene, perspectives: int, view_index: int) -> Image.Image:
    return Image.open(BytesIO(_render_png(scene, perspectives, view_index))).convert("RGB")


@cached(LRUCache(_PNG_CACHE_BYTES, getsizeof=len))
def _render_png(scene: Scene, perspectives: int, view_index: int) -> bytes:
    file = BytesIO()
    get_scan_views(scene, perspectives).pictures[view_index].draw().save(file, "PNG", compress_level=1)
    return file.getvalue()
