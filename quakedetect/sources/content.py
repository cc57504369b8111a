"""The bytes of a file, or of one packed inside another, read only as they are asked for."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import xxhash

COPY_BYTES = 1 << 20


class FileChangedError(OSError):
    """The bytes are no longer those that were indexed. The one argument is the file's name."""

    def __str__(self) -> str:
        return f"{self.args[0]} changed while it was being read"


class UnusableError(Exception):
    """Seismic data that cannot be used. The message follows the file's name, and gives the remedy."""


@dataclass(frozen=True)
class Content:
    """A byte range of an open file, sliced like bytes. Unlike a memory map, it keeps nothing resident."""

    file: IO[bytes]
    start: int
    size: int
    name: str  # a path if `is_on_disk`; otherwise a member's name, which is only ever shown
    is_on_disk: bool = False

    @classmethod
    @contextmanager
    def of_file(cls, path: str) -> Iterator[Content]:
        with open(path, "rb", buffering=0) as file:
            yield cls(file, 0, os.fstat(file.fileno()).st_size, path, is_on_disk=True)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, part: slice) -> bytes:
        first, end, _ = part.indices(self.size)
        return os.pread(self.file.fileno(), max(0, end - first), self.start + first)

    def pieces(self, bounds: Iterable[tuple[int, int]]) -> bytes:
        """Many short ranges, each given as (start, end), joined."""
        descriptor = self.file.fileno()
        return b"".join([os.pread(descriptor, end - first, self.start + first) for first, end in bounds])

    def stream(self) -> io.BufferedReader:
        """A file object over the range, with a position of its own."""
        return io.BufferedReader(_Stream(self))

    def digest(self) -> int:
        """That of all the bytes."""
        state = xxhash.xxh3_64()
        for first in range(0, self.size, COPY_BYTES):
            state.update(self[first : first + COPY_BYTES])
        return state.intdigest()

    @contextmanager
    def as_path(self) -> Iterator[str]:
        """A path for readers that take nothing else. A member is copied to a name of our own choosing."""
        if self.is_on_disk:
            yield self.name
            return
        with tempfile.NamedTemporaryFile(prefix="quakedetect-") as copy:
            shutil.copyfileobj(self.stream(), copy, COPY_BYTES)
            copy.flush()
            yield copy.name


class _Stream(io.RawIOBase):
    def __init__(self, content: Content) -> None:
        self._content, self._position = content, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, len(self._content))[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._content[self._position : self._position + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def one_line(error: BaseException) -> str:
    """What a library said of a file, fit to be part of a message."""
    return " ".join(str(error).split())[:200] or type(error).__name__
