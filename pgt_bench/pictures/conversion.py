"""Converts any image mode to 8-bit RGB without hiding its content."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

MIN_CONTRAST = 32  # 8-bit levels; content that differs by less counts as invisible
_BACKGROUND_LEVELS = (255, 0, 128)  # in order of preference
_MIN_REGION_PIXELS = 16  # smaller regions are usually noise from background removal


def convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _reduce_bit_depth(image)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        background = Image.new("RGBA", image.size, (*(_select_background_level(image),) * 3, 255))
        image = Image.alpha_composite(background, image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _reduce_bit_depth(image: Image.Image) -> Image.Image:
    """Map 16-bit, 32-bit or float values to gray levels in the same order. NaN is black."""
    values, transparent_value = np.asarray(image), image.info.get("transparency")
    is_opaque = np.full(values.shape, True) if transparent_value is None else values != transparent_value
    distinct = np.unique(values[is_opaque & np.isfinite(values)])
    is_unit_range = image.mode == "F" and distinct.max(initial=0) <= 1

    def scale_nominally(array: NDArray[np.generic]) -> NDArray[np.float32]:
        floats = array.astype(np.float32)
        return (floats * 255).round() if is_unit_range else np.floor(floats / (1 if image.mode == "F" else 256))

    if len(distinct) < 2 or _has_contrast(scale_nominally(distinct)):
        levels = scale_nominally(values)
    else:  # ranks, unlike a linear stretch, are unaffected by an outlier such as 65535 for "no measurement"
        levels = (np.searchsorted(distinct, values).astype(np.float32) * (255 / (len(distinct) - 1))).round()
    gray = Image.fromarray(np.where(np.isnan(values), 0, levels).clip(0, 255).astype(np.uint8))
    if transparent_value is not None:
        gray.putalpha(Image.fromarray(is_opaque).convert("L"))
    return gray


def _has_contrast(sorted_levels: NDArray[np.float32]) -> bool:
    low, high = np.quantile(sorted_levels, (0.25, 0.75), method="lower")
    return bool(sorted_levels[0] >= 0 and sorted_levels[-1] <= 255 and high - low >= MIN_CONTRAST)


def _select_background_level(image: Image.Image) -> int:
    """Return the first background level that hides the fewest pixels in connected opaque regions of an RGBA image."""
    alpha = np.asarray(image.getchannel("A"))
    if alpha.min() == 255 or not alpha.any():
        return _BACKGROUND_LEVELS[0]
    from scipy.ndimage import label

    is_opaque = alpha > alpha.max() // 2
    region_ids = label(is_opaque, np.ones((3, 3)))[0][is_opaque] - 1  # (opaque pixels,)
    colors = np.asarray(image)[is_opaque][:, :3]
    darkest, brightest = colors.min(axis=1), colors.max(axis=1)
    areas = np.bincount(region_ids)
    is_mark = areas >= min(_MIN_REGION_PIXELS, int(areas.max()))

    def count_hidden_pixels(level: int) -> int:
        is_distinct = (darkest <= level - MIN_CONTRAST) | (brightest >= level + MIN_CONTRAST)
        visible_areas = np.bincount(region_ids[is_distinct], minlength=len(areas))
        # A region that fills most of the image is a page or a photo, whose white parts are its own background.
        is_hidden = np.where(areas > alpha.size / 2, visible_areas == 0, visible_areas < areas / 2)
        return int(areas[is_hidden & is_mark].sum())

    return min(_BACKGROUND_LEVELS, key=count_hidden_pixels)
