"""Turns a file into chunks of UTF-8."""

import codecs
import contextlib
import io
from collections.abc import Generator, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from dqengine import memory
from dqengine.errors import FileError
from dqengine.formats.files import InputFile
from dqengine.table.arrays import Array

CHUNK = 3 << 20
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd"}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # the strictest first
_SAMPLE = 1 << 16
_CONTINUATIONS = bytes(range(0x80, 0xC0))


class Text:
    def __init__(self, file: InputFile, encoding: str | None) -> None:
        self.file, self._declared, self.encoding = file, encoding, encoding
        self.expansion = 1.0

    def describe(self) -> dict[str, object]:
        return {"encoding": self.encoding or "utf-8"}

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        """The file, and its bytes once decompressed."""
        with self.file.open() as stream:
            compression = COMPRESSIONS.get(self.file.path.suffix.lower())
            if compression:
                yield (
                    stream,
                    io.BufferedReader(pa.CompressedInputStream(pa.PythonFile(_Borrowed(stream), "r"), compression)),
                )
            else:
                yield stream, stream

    def chunks(self, size: int | None = None) -> Generator[Array]:
        """Each is the caller's to change.

        ASCII reads the same in every encoding that we look for, so the choice waits for the first other byte.
        """
        self.encoding, offset, given = self._declared, 0, 0
        decoder = codecs.getincrementaldecoder(self.encoding)() if self.encoding else None
        with self._open() as (stored, stream):
            while len(chunk := _lines(stream, size or CHUNK)):
                is_ascii = chunk.max() < 128
                if decoder is None and not is_ascii:
                    chunk = np.append(chunk, np.frombuffer(stream.read(_SAMPLE), np.uint8))
                    self.encoding = self._detect(chunk.tobytes(), offset)
                    decoder = codecs.getincrementaldecoder(self.encoding)()
                converted = chunk
                if decoder and not (self.encoding in ("utf-8", "cp1252") and is_ascii and not decoder.getstate()[0]):
                    converted = self._convert(decoder, chunk.tobytes(), offset)
                given += len(converted)
                self.expansion = given / stored.tell()
                yield converted
                offset += len(chunk)
            if decoder:
                yield self._convert(decoder, b"", offset)

    def _detect(self, chunk: bytes, offset: int) -> str:
        import charset_normalizer

        start = int((np.frombuffer(chunk, np.uint8) >= 128).argmax())
        sample = chunk[start : start + _SAMPLE]
        if len(sample) == _SAMPLE:  # half a character at its end would rule out the true encoding
            sample = sample[:4] if min(sample[:2]) >= 0xFE else sample[:-4] + sample[-4:].rstrip(_CONTINUATIONS)[:-1]
        fits = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
        if not fits:
            raise self._undecodable(offset + start, "UTF-8, UTF-16 or Windows-1252")
        return codecs.lookup(min((fit.encoding for fit in fits), key=_ENCODINGS.index)).name

    def _convert(self, decoder: codecs.IncrementalDecoder, chunk: bytes, offset: int) -> Array:
        try:
            text = decoder.decode(chunk, final=not chunk)
            return np.frombuffer(bytearray(text if offset else text.removeprefix("\ufeff"), "utf-8"), np.uint8)
        except UnicodeError as error:
            raise self._undecodable(offset + getattr(error, "start", 0), str(self.encoding)) from None

    def _undecodable(self, offset: int, encoding: str) -> FileError:
        line, lenient = 1, codecs.getincrementaldecoder(self.encoding or "ascii")("ignore")
        with self._open() as (_, stream), contextlib.suppress(UnicodeError):
            for start in range(0, offset, CHUNK):
                line += lenient.decode(stream.read(min(CHUNK, offset - start))).count("\n")
        return self.file.error(f"line {line:,} is not {encoding} text; give the table csv: {{encoding: NAME}}")


def _lines(stream: BinaryIO, size: int) -> Array:
    """`size` bytes and the rest of their last line, so that a chunk seldom has to be joined to the one before."""
    with memory.for_a_block():
        chunk = np.empty(size + size // 16, np.uint8)
    filled = stream.readinto(chunk[:size])  # type: ignore[attr-defined]
    rest = np.frombuffer(stream.readline(size // 16), np.uint8)
    chunk[filled : filled + len(rest)] = rest
    return chunk[: filled + len(rest)]


class _Borrowed:
    """A stream for Arrow, which would close the real one before we have seen whether the file changed."""

    closed = False

    def __init__(self, stream: BinaryIO) -> None:
        self.read = stream.read

    def close(self) -> None:
        pass
