"""Streaming access to large files of JSON records, either an array or concatenated objects."""

import json
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from pgt_bench.atomic_write import write_text_atomically
from pgt_bench.errors import InputError, RunStoppedError
from pgt_bench.inputs.json_files import MAX_RECORD_LENGTH, TOO_DEEP, TOO_MANY_DIGITS, DecimalLiteral, check_depth
from pgt_bench.inputs.text import open_text

Record = Mapping[str, Any]
_CHUNK_LENGTH = 2**18
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")  # concatenated files have further byte-order marks
_MISSING_RECORD_MESSAGES = {"": "the file ends too soon", "]": "JSON allows no comma after a list's last record"}
_DECODER = json.JSONDecoder(parse_float=DecimalLiteral)


@dataclass(frozen=True)
class RecordFile:
    """Random access to records by index, at 8 bytes of memory per record."""

    path: Path
    offsets: array[int]  # the byte offset of each record, then the file size
    mtime_ns: int

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Record:
        if not 0 <= index < len(self):
            raise IndexError(index)
        if not self.path.is_file() or self.path.stat().st_mtime_ns != self.mtime_ns:
            raise RunStoppedError(f"{self.path} was changed or removed while it was in use.")
        with self.path.open("rb", buffering=0) as file:
            file.seek(self.offsets[index])
            text = file.read(self.offsets[index + 1] - self.offsets[index]).decode()
        record: Record = _DECODER.raw_decode(text)[0]
        return record


def open_records(path: Path, check: Callable[[Record, int], object]) -> RecordFile:
    """Index `path` in one pass, calling `check(record, index)` for each record."""
    offsets = array("q")
    for index, (start, record) in enumerate(_read_records_with_offsets(path)):
        check(record, index)
        offsets.append(start)
    file_stat = path.stat()
    offsets.append(file_stat.st_size)
    return RecordFile(path.absolute(), offsets, file_stat.st_mtime_ns)


def read_records(path: Path) -> Iterator[Record]:
    return (record for _, record in _read_records_with_offsets(path))


def write_records(path: Path, records: Iterable[Record]) -> Path:
    """Atomically write a JSON array with one record per line."""

    def generate_chunks() -> Iterator[str]:
        yield "["
        for index, record in enumerate(records):
            yield (",\n" if index else "\n") + json.dumps(record)
        yield "\n]\n"

    write_text_atomically(path, generate_chunks())
    return path


def _read_records_with_offsets(path: Path) -> Iterator[tuple[int, Record]]:
    """Detect the format from the content, because `datasets` writes JSON Lines with the extension .json."""
    with open_text(path, preserve_bytes=True) as file:
        scanner = _Scanner(file, path)
        in_array = scanner.consume("[")
        if scanner.peek() in ("", "]"):
            raise InputError(f"{path} is not a list of records, or is empty.")
        yield scanner.read_record()
        while scanner.consume(",") if in_array else scanner.peek():
            yield scanner.read_record()
        if in_array and not scanner.consume("]"):
            raise scanner.build_error("this is not valid JSON (Expecting ',' or ']')")
        if scanner.peek():
            raise scanner.build_error("this is not valid JSON (there is more after the list's end)")


class _Scanner:
    """A sliding buffer for the standard decoder. Streaming parsers do not report a record's byte offset."""

    def __init__(self, file: TextIO, path: Path) -> None:
        self._file, self._path = file, path
        self._text, self._index, self._byte_offset = "", 0, 0  # the cursor, in the buffer and in the file
        self._line, self._column = 1, 1  # of the buffer's start

    def peek(self) -> str:
        """Return the next non-whitespace character, or "" at the end of the file."""
        while True:
            if space := _SPACE.match(self._text, self._index):
                self._advance(space.end())
            if self._index < len(self._text) or not self._read_chunk():
                return self._text[self._index : self._index + 1]

    def consume(self, character: str) -> bool:
        is_match = self.peek() == character
        self._index, self._byte_offset = self._index + is_match, self._byte_offset + is_match
        return is_match

    def read_record(self) -> tuple[int, Record]:
        if self.peek() != "{":
            raise self.build_error(_MISSING_RECORD_MESSAGES.get(self.peek(), "a record must start here, with '{'"))
        while True:
            try:
                record, end = _DECODER.raw_decode(self._text, self._index)
                check_depth(record)
            except json.JSONDecodeError as error:  # also raised if the record extends beyond the buffer
                too_long = len(self._text) - self._index > MAX_RECORD_LENGTH
                offset = error.pos - self._index
                if too_long or not self._read_chunk():
                    limit = f", or the record has over {MAX_RECORD_LENGTH:,} characters" * too_long
                    raise self.build_error(f"this is not valid JSON ({error.msg}){limit}", offset) from error
            except RecursionError as error:
                raise self.build_error(TOO_DEEP) from error
            except ValueError as error:
                raise self.build_error(TOO_MANY_DIGITS) from error
            else:
                start = self._byte_offset
                self._advance(end)
                return start, record

    def build_error(self, cause: str, offset: int = 0) -> InputError:
        line, column = self._get_line_and_column(self._index + offset)
        return InputError(f"{self._path}, line {line}, column {column}: {cause}.")

    def _advance(self, index: int) -> None:
        self._byte_offset += len(self._text[self._index : index].encode())
        self._index = index

    def _read_chunk(self) -> bool:
        self._line, self._column = self._get_line_and_column(self._index)
        rest = self._text[self._index :]
        chunk = self._file.read(max(_CHUNK_LENGTH, len(rest)))
        self._text, self._index = rest + chunk, 0
        return bool(chunk)

    def _get_line_and_column(self, index: int) -> tuple[int, int]:
        newline_count = self._text.count("\n", 0, index)
        column = index - self._text.rfind("\n", 0, index) if newline_count else self._column + index
        return self._line + newline_count, column
