"""Builds the pictures of a suite's rows. A file that cannot be fetched fails only its own items."""

from typing import Any

from pgt_bench.errors import DataUnavailableError
from pgt_bench.pictures.loading import build_mirrored_picture, build_missing_picture, build_unreadable_picture
from pgt_bench.task_kit.table_images import ImageLoader
from pgt_bench.task_kit.table_layout import fill_template
from pgt_bench.types import Picture

from .suite_copies import SuiteCopy
from .suite_rows import SuiteRow


class PictureBuilder:
    def __init__(self, copy: SuiteCopy, frame_count: int, is_required: bool) -> None:
        """Unless `is_required`, a row whose files are unavailable has no pictures, and does not fail."""
        self._copy, self._frame_count, self._is_required = copy, frame_count, is_required
        self._loader = ImageLoader([copy.rows[0].table.directory], allows_missing_files=True)
        self._pictures_by_key: dict[str, tuple[Picture, ...]] = {}

    @property
    def is_cheap(self) -> bool:
        """Whether to build all selected items before the first request, so that those that share images are grouped.

        That is worth the wait for local files, and wherever many questions share an image or a video.
        """
        row = self._copy.rows[0]
        is_local_file = not (self._copy.is_remote or row.table.lazy_bytes)
        return is_local_file or bool(row.source.image_key) or "video" in row.source.fields

    def build_pictures(self, row: SuiteRow) -> tuple[Picture, ...]:
        if not self._copy.media_row_count:
            return ()
        try:
            return self.load_pictures(row)
        except DataUnavailableError as error:
            return (build_unreadable_picture(row.id, str(error)),) * self._is_required

    def load_pictures(self, row: SuiteRow) -> tuple[Picture, ...]:
        """Raise DataUnavailableError if the files of `row` cannot be fetched."""
        key = fill_template(row.source.image_key, row.cells) or row.id
        if key not in self._pictures_by_key:
            pictures = [picture for cell in row.list_media() for picture in self._load_cell(row, cell)]
            self._pictures_by_key[key] = tuple(pictures) or (build_missing_picture(row.location),)
        pictures_of_key = self._pictures_by_key[key]
        return tuple(map(build_mirrored_picture, pictures_of_key)) if row.get_text("mirror") else pictures_of_key

    def _load_cell(self, row: SuiteRow, cell: Any) -> list[Picture]:
        if name := row.get_media_name(cell):
            cell = self._copy.media.fetch_file(name).absolute()
        if "video" in row.source.fields:
            return list(self._loader.load_frames(str(cell), self._frame_count, row.location))
        return [image.picture for image in self._loader.load_images(cell, row.location)]
