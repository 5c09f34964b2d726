"""Opens a data set of the Hugging Face hub. Of a parquet file, only the columns and row groups in use are fetched."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile
from typing import Any

from pgt_bench.errors import DataUnavailableError, InputError, PgtBenchError
from pgt_bench.extras import require_extra
from pgt_bench.hashing import compute_digest
from pgt_bench.hub import clamp_hub_timeout
from pgt_bench.inputs.parquet_files import Segment, read_row_groups
from pgt_bench.inputs.table_types import LazyCell, Table, concatenate_tables, create_table

HUB_PREFIX = "hf:"
_SOURCE = re.compile(
    r"hf:(?P<repository>[\w.-]+/[\w.-]+)(?:@(?P<revision>[\w.-]+))?"
    r"(?:/(?P<pattern>.+)|(?::(?P<config>[^:]*))?(?::(?P<split>[^:]+))?)"
)
_TEXT_SUFFIXES = (".csv", ".tsv", ".jsonl", ".xlsx")  # `datasets` would read "NA" as missing, and "007" as 7
EVALUATION_SPLITS = ("test", "validation", "val", "dev")


def parse_hub_source(source: str) -> dict[str, str]:
    """Return `repository`, `revision`, `pattern`, `config` and `split`, which are empty if they are not given."""
    if not (match := _SOURCE.fullmatch(source)):
        raise InputError(f"'{source}' must be hf:OWNER/NAME[@REVISION], then optionally :CONFIG:SPLIT or /FILE.")
    return match.groupdict("")


def read_hub_table(source: str, read_file: Callable[[Path], Table]) -> Table:
    parts = parse_hub_source(source)
    require_extra("datasets", source)
    clamp_hub_timeout()
    from huggingface_hub import HfApi, HfFileSystem

    repository, revision = parts["repository"], parts["revision"] or None
    with report_fetch_errors(source):
        if parts["pattern"]:
            root = f"datasets/{repository}@{HfApi().dataset_info(repository, revision=revision).sha}"
            if not (urls := sorted(HfFileSystem().glob(f"{root}/{parts['pattern']}"))):
                raise InputError(f"{source}: no file of {repository} matches '{parts['pattern']}'.")
        else:
            from datasets import config, load_dataset_builder

            # Both would contact other hosts than the hub, for usage statistics and for metadata that is not used.
            config.HF_UPDATE_DOWNLOAD_COUNTS = config.USE_PARQUET_EXPORT = False
            builder = load_dataset_builder(repository, parts["config"] or None, revision=revision)
            files = builder.config.data_files or dict.fromkeys(builder.info.splits or (), ())
            split = _select_split(source, parts["split"], list(map(str, files)))
            urls = list(files[split])
            if not (urls and all(url.endswith((".parquet", *_TEXT_SUFFIXES)) for url in urls)):
                builder.download_and_prepare()  # an image directory, an archive, or the cached copy when offline
                return _convert_dataset(source, builder.as_dataset(split))
        return concatenate_tables(source, [_read_hub_file(source, url, read_file) for url in urls])


@contextmanager
def report_fetch_errors(name: str, origin: object = "the hub", remedy: str = "") -> Iterator[None]:
    try:
        yield
    except PgtBenchError:
        raise
    except Exception as error:  # the errors of the hub, its HTTP client, `datasets` and zipfile share no other base
        cause = f"{type(error).__name__}: {' '.join(str(error).split()):.200}"
        raise DataUnavailableError(f"{name} could not be fetched from {origin} ({cause}). {remedy}".strip()) from error


def _select_split(source: str, split: str, splits: Sequence[str]) -> str:
    candidates = [split] if split else splits if len(splits) == 1 else EVALUATION_SPLITS
    if selected := next((candidate for candidate in candidates if candidate in splits), None):
        return selected
    raise InputError(f"{source}: name one of the splits {', '.join(splits)}, as in hf:OWNER/NAME::SPLIT.")


def _read_hub_file(source: str, url: str, read_file: Callable[[Path], Table]) -> Table:
    """`url` names a commit, so its content never changes."""
    import pyarrow as pa
    import pyarrow.parquet as pq
    from huggingface_hub import HfFileSystem, cached_assets_path, hf_hub_download

    if not url.endswith(".parquet"):
        file: Any = HfFileSystem().resolve_path(url)  # always in a repository, never in a bucket
        download = partial(hf_hub_download, file.repo_id, repo_type="dataset", revision=file.revision)
        return read_file(Path(download(file.path_in_repo)))
    cache_directory = cached_assets_path("pgt-bench", "tables", compute_digest(url))

    def iterate_cached_rows(index: int, segment: Segment, columns: Sequence[str]) -> Iterator[dict[str, Any]]:
        if not (path := cache_directory / f"{index}-{compute_digest(columns)}.parquet").exists():
            with report_fetch_errors(source):
                rows = pa.Table.from_pylist(list(segment.iterate_rows(columns)))
            with NamedTemporaryFile(dir=cache_directory, delete=False) as temporary:
                pq.write_table(rows, temporary)
            Path(temporary.name).replace(path)
        for batch in pq.ParquetFile(path).iter_batches(32, use_threads=False):
            yield from batch.to_pylist()

    remote_file = pq.ParquetFile(HfFileSystem().open(url, "rb", cache_type="none"), pre_buffer=False)
    return read_row_groups(
        f"{source} ({PurePosixPath(url).name})",
        lambda: remote_file,
        cache_directory,
        lambda index, segment: replace(segment, iterate_rows=partial(iterate_cached_rows, index, segment)),
    )


def _convert_dataset(source: str, dataset: Any) -> Table:
    """`dataset.data` is memory-mapped, and holds each image undecoded, as {bytes, path}."""
    data = dataset.data.table
    lazy_columns = [field.name for field in data.schema if "binary" in str(field.type)]
    rows = data.drop_columns(lazy_columns).to_pylist()
    for index, row in enumerate(rows):
        row |= {column: LazyCell(data[column][index].as_py) for column in lazy_columns}
    return replace(create_table(source, rows), lazy_bytes=data.nbytes)
