"""Turns a file into chunks of UTF-8."""

import codecs
import contextlib
import functools
import io
import re
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from dqengine.errors import FileError
from dqengine.io.files import InputFile
from dqengine.runtime.buffers import Buffers
from dqengine.table import arrays
from dqengine.table.arrays import Array
from dqkernels import delimited

CHUNK = 5 << 19
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}
_SAMPLE = 1 << 16
_END_OF_FILE = b"\x1a"  # Ctrl-Z, with which Windows' copy command and older programs end a file
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF32_BE: "utf-32",
          codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}  # fmt: skip
_ONE_BYTE = ("cp125", "iso8859")  # the encodings that add one byte a character to ASCII
_BALTIC = ("windows-1257", "iso8859-4", "iso8859-13")  # chardet takes Albanian and Catalan for these
_OTHER_FORMATS = {
    b"version https://git-lfs": "is a Git LFS pointer; fetch the data with git lfs pull",
    b"PK\x03\x04": "is a zip archive or a workbook; name it .zip or .xlsx",
    b"\xd0\xcf\x11\xe0": "is a workbook; name it .xls",
    b"\x1f\x8b": "is compressed; name it .gz",
    b"\x28\xb5\x2f\xfd": "is compressed; name it .zst",
    b"PAR1\x15": "is a Parquet file; name it .parquet",
}


class Chunked(Protocol):
    """Delimited text in UTF-8, or what has been turned into it."""

    file: InputFile

    @property
    def expansion(self) -> float:
        """Bytes of text for each byte of the file, in what has been read."""

    def describe(self) -> dict[str, object]: ...

    def chunks(self, size: int | None = None) -> Generator[Array]: ...


class Piece(NamedTuple):
    """A chunk that may be yet to be read and decoded."""

    get: Callable[[bool], Array | None]  # it is told whether all the earlier pieces have been read

    def read_ahead(self) -> Array | None:
        """Any thread may call this. It gives None where the encoding is in doubt, or an error would be raised."""
        return self.get(False)

    def read(self) -> Array:
        """Only in its turn."""
        chunk = self.get(True)
        assert chunk is not None
        return chunk


def pieces_of(text: Chunked, size: int | None = None) -> Generator[Piece]:
    """The text's chunks. An error is kept until its turn, so that reading ahead changes no outcome."""

    def fail(error: FileError, is_its_turn: bool) -> None:
        if is_its_turn:
            raise error

    try:
        if isinstance(text, Text):
            yield from text.pieces(size)
        else:
            with contextlib.closing(text.chunks(size)) as chunks:
                yield from map(_ready, chunks)
    except FileError as error:
        if isinstance(error.__context__, GeneratorExit):  # closing the file has shown that it changed
            raise
        yield Piece(functools.partial(fail, error))


def _ready(chunk: Array) -> Piece:
    return Piece(lambda _: chunk)


class _Raw(NamedTuple):
    """A chunk in the file's own encoding."""

    data: Array
    offset: int
    is_last: bool


class Text:
    def __init__(self, file: InputFile, encoding: str | None) -> None:
        self.file, self.encoding = file, encoding
        self._unpacking = self._decoding = 1.0  # by how much each of the two makes the text longer
        self._has_mark = False  # whether it begins with a byte-order mark
        self._not_utf8_at: int | None = None  # the byte that made us take the file for Windows-1252

    @property
    def expansion(self) -> float:
        return self._unpacking * self._decoding

    @property
    def is_packed(self) -> bool:
        return self.file.path.suffix.lower() in (".zip", *COMPRESSIONS)

    def describe(self) -> dict[str, object]:
        return {"encoding": self.encoding or "utf-8"}

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        """The file, and its bytes once decompressed."""
        suffix = self.file.path.suffix.lower()
        with self.file.open() as stream:
            if suffix == ".zip":
                with _only_member(self.file, stream) as member:
                    yield stream, member
            elif compression := COMPRESSIONS.get(suffix):
                yield (
                    stream,
                    io.BufferedReader(pa.CompressedInputStream(pa.PythonFile(_Borrowed(stream), "r"), compression)),
                )
            else:
                yield stream, stream

    def chunks(self, size: int | None = None) -> Generator[Array]:
        with contextlib.closing(self.pieces(size)) as pieces:
            yield from map(Piece.read, pieces)

    def pieces(self, size: int | None = None) -> Generator[Piece]:
        """Decompressing, and decoding in which a chunk depends on the last, are done here. The pieces do the rest."""
        size, buffers = size or CHUNK, Buffers()
        size = size if self.is_packed else min(size, max(self.file.size, _SAMPLE))
        with self._open() as (stored, stream):
            first = _next_lines(stream, 0, size, buffers)
            self._look_at_start(first.data[: min(1024, size)].tobytes())
            raws = self._in_order(first, stored, stream, size, buffers)
            if (name := self._codec) != "utf-8" and not name.startswith(_ONE_BYTE):
                yield from map(_ready, self._decoded_in_order(raws))
            elif not self.is_packed and isinstance(self.file.path, Path):
                yield Piece(functools.partial(self._decoded, first, buffers))
                for start in range(size, self.file.size, size):
                    yield Piece(functools.partial(self._read_at, start, size, buffers))
            else:
                yield from (Piece(functools.partial(self._decoded, raw, buffers)) for raw in raws)

    @property
    def _codec(self) -> str:
        return codecs.lookup(self.encoding or "utf-8").name

    def _look_at_start(self, start: bytes) -> None:
        self._refuse_other_formats(start)
        marked = next((encoding for mark, encoding in _MARKS.items() if start.startswith(mark)), None)
        self._has_mark, self.encoding = bool(marked), self.encoding or marked

    def _in_order(self, raw: _Raw, stored: BinaryIO, stream: BinaryIO, size: int, buffers: Buffers) -> Iterator[_Raw]:
        while len(raw.data):
            done = raw.offset + len(raw.data)
            self._unpacking = done / stored.tell() if self.is_packed else 1.0
            yield raw
            raw = _next_lines(stream, done, size, buffers)

    def _read_at(self, start: int, size: int, buffers: Buffers, is_its_turn: bool) -> Array | None:
        """A line that crosses `start` belongs to the piece before."""
        with self.file.open() as stream:
            stream.seek(start)
            skipped = len(_rest_of_line(stream, size))
            raw = _next_lines(stream, start + skipped, size, buffers, skipped)
        return self._decoded(raw, buffers, is_its_turn)

    def _decoded(self, raw: _Raw, buffers: Buffers, is_its_turn: bool) -> Array | None:
        """ASCII reads the same in UTF-8 and Windows-1252, so the choice between them waits for the first other byte."""
        text: Array | None = raw.data
        if raw.data.max(initial=0) >= 128:
            if self.encoding is None and is_its_turn:
                self.encoding = self._choose_encoding(raw)
            text = self._decoded_quickly(raw.data, buffers) if self.encoding else None
            if text is None and is_its_turn:
                text = self._convert(codecs.getincrementaldecoder(self._codec)(), raw.data.tobytes(), raw.offset, True)
        if text is None or (raw.is_last and not is_its_turn and text[-1:].tobytes() == b"\0"):
            return None
        if is_its_turn and len(text):
            self._decoding = len(text) / len(raw.data)
        return self._ended(text) if raw.is_last else text

    def _decoded_quickly(self, data: Array, buffers: Buffers) -> Array | None:
        """Python's decoders hold the GIL, so they get only the chunks for which this gives None."""
        if self._codec != "utf-8":
            if self._not_utf8_at is not None and _may_have_utf8(data) and _has_utf8(data.tobytes()):
                return None
            size = delimited.recode(data, _utf8_table(self._codec), text := buffers.empty((3 * len(data),), np.uint8))
            return text[:size] if size >= 0 else None
        if self._has_mark:
            data = data[3:] if data[:3].tobytes() == codecs.BOM_UTF8 else data
            leads = np.flatnonzero(data[1:-1] == codecs.BOM_UTF8[0])
            if ((data[leads] == ord("\n")) & (data[leads + 2] == codecs.BOM_UTF8[1])).any():
                return None
        return data if arrays.is_utf8(data) else None

    def _decoded_in_order(self, raws: Iterator[_Raw]) -> Iterator[Array]:
        decoder, size = codecs.getincrementaldecoder(self._codec)(), 0
        for data, offset, is_last in raws:
            text = self._convert(decoder, data.tobytes(), offset, is_last)
            size += len(text)
            self._decoding = size / (offset + len(data))
            yield self._ended(text) if is_last else text

    def _ended(self, last: Array) -> Array:
        """The file's last chunk, without a mark of its end."""
        end = last[-4:].tobytes()
        if end == bytes(4):
            raise self.file.error("ends in zero bytes, so it is not text or was not written in full; fetch it again")
        return last[:-1] if end.endswith(_END_OF_FILE) else last

    def _refuse_other_formats(self, start: bytes) -> None:
        if start.startswith(b"<?xml") and b"<QvdTableHeader" in start:
            raise self.file.error("is a QVD; name it .qvd")
        for mark, problem in _OTHER_FORMATS.items():
            if start.startswith(mark):
                raise self.file.error(problem)

    def _choose_encoding(self, raw: _Raw) -> str:
        offset, start = raw.offset, int((raw.data >= 128).argmax())
        sample = raw.data[max(start - 100, 0) : start + _SAMPLE].tobytes()
        if (lacking := start + _SAMPLE - len(raw.data)) > 0 and not raw.is_last:
            sample += self._bytes_at(offset + len(raw.data), lacking)
        if _has_utf8(sample):
            return "utf-8"
        if other := _other_code_page(sample):
            raise self._undecodable(offset + start, "UTF-8 or Windows-1252", other)
        self._not_utf8_at = offset + start
        return "cp1252"

    def _bytes_at(self, offset: int, size: int) -> bytes:
        with self._open() as (_, stream):
            if self.is_packed:
                for start in range(0, offset, CHUNK):
                    stream.read(min(CHUNK, offset - start))
            else:
                stream.seek(offset)
            return stream.read(size)

    def _convert(self, decoder: codecs.IncrementalDecoder, chunk: bytes, offset: int, final: bool) -> Array:
        if self._not_utf8_at is not None and _has_utf8(chunk):
            raise self._undecodable(self._not_utf8_at, "utf-8")
        waiting = len(decoder.getstate()[0])
        try:
            text = decoder.decode(chunk, final)
            self._has_mark |= not offset and text.startswith("\ufeff")
            if self._has_mark and "\ufeff" in text:  # files that were joined end to end have one each
                text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
            return np.frombuffer(text.encode(), np.uint8)
        except UnicodeError as error:
            raise self._undecodable(offset - waiting + getattr(error, "start", 0), str(self.encoding)) from None

    def _undecodable(self, offset: int, encoding: str, likely: str | None = None) -> FileError:
        lenient = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self.encoding or "ascii")("ignore"), True)
        line = 1
        with self._open() as (_, stream), contextlib.suppress(UnicodeError):
            for start in range(0, offset, CHUNK):
                line += lenient.decode(stream.read(min(CHUNK, offset - start)), start + CHUNK >= offset).count("\n")
        cure = f"it looks like {likely}, so give" if likely else "correct the line, or give"
        return self.file.error(
            f"line {line:,} is not {encoding} text; {cure} the table csv: {{encoding: {likely or 'NAME'}}}"
        )


@functools.cache
def _utf8_table(encoding: str) -> Array:
    """The encoding's characters, as `delimited.recode` takes them."""
    spelled = [bytes([byte]).decode(encoding, "ignore").encode() for byte in range(256)]
    return np.array([int.from_bytes(utf8, "little") | len(utf8) << 32 for utf8 in spelled], np.int64)


def _may_have_utf8(data: Array) -> bool:
    """Whether any byte that could begin a character of UTF-8 is followed by one that could go on with it."""
    return bool((data[np.flatnonzero(data[:-1] >= 0xC2) + 1] >> 6 == 2).any())


def _has_utf8(data: bytes) -> bool:
    """Whether Windows-1252 would garble some of it, as it turns the UTF-8 of ö into Ã¶."""
    text = data.decode("utf-8", "ignore")
    if text.isascii():
        return False
    characters, bad_bytes = len(text) - len(text.encode("ascii", "ignore")), len(data) - len(text.encode())
    return characters >= bad_bytes or not text.encode("cp1252", "ignore").isascii()


def _other_code_page(sample: bytes) -> str | None:
    """The code page that chardet finds far likelier than Windows-1252, if any. A few accents never amount to that."""
    words = b" ".join(
        word for word in dict.fromkeys(re.findall(rb"[A-Za-z\x80-\xff]{3,}", sample)) if not word.isascii()
    )
    if len(words) - len(words.decode("ascii", "ignore")) < 4:
        return None
    import chardet

    guesses = [guess for guess in chardet.detect_all(words, ignore_threshold=True) if guess["encoding"]]
    western = words.decode("cp1252", "replace")
    alike = [guess["confidence"] for guess in guesses if words.decode(str(guess["encoding"]), "replace") == western]
    best, confidence = (str(guesses[0]["encoding"]).lower(), guesses[0]["confidence"]) if guesses else ("", 0)
    least = 0.1 if best in _BALTIC else 0.05
    return best if confidence >= max(least, 2 * max(alike, default=0)) else None


@contextlib.contextmanager
def _only_member(file: InputFile, stream: BinaryIO) -> Iterator[BinaryIO]:
    import zipfile
    import zlib

    try:
        with zipfile.ZipFile(stream) as archive:
            members = [
                member
                for member in archive.infolist()
                if not member.is_dir() and not re.search(r"(^|/)(__MACOSX/|\.DS_Store$)", member.filename)
            ]
            if len(members) != 1:
                raise file.error(f"holds {len(members):,} files, but a table is read from one; unpack it")
            if members[0].flag_bits & 1:
                raise file.error("is protected by a password; unpack it")
            if re.search(r"\.(xls\w?|ods|qvd|parquet|gz|zip)$", members[0].filename, re.IGNORECASE):
                raise file.error("holds a file that is not plain text; unpack it")
            with archive.open(members[0]) as member:
                yield io.BufferedReader(member)  # type: ignore[type-var]
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise file.error(f"is not a zip archive that can be read: {error}") from None


def _next_lines(stream: BinaryIO, offset: int, size: int, buffers: Buffers, skipped: int = 0) -> _Raw:
    """`size` bytes and the rest of their last line, so that a chunk seldom has to be joined to the one before."""
    chunk = buffers.empty((size + size // 16 + 3,), np.uint8)
    filled = stream.readinto(chunk[: size - skipped])  # type: ignore[attr-defined]
    rest = np.frombuffer(_rest_of_line(stream, size), np.uint8)
    chunk[filled : filled + len(rest)] = rest
    return _Raw(chunk[: filled + len(rest)], offset, not _next_byte(stream))


def _rest_of_line(stream: BinaryIO, size: int) -> bytes:
    """A long line is cut, but never inside a character of UTF-8."""
    rest = stream.readline(size // 16)
    while len(rest) < size // 16 + 3 and not rest.endswith(b"\n") and b"\x80" <= _next_byte(stream) < b"\xc0":
        rest += stream.read(1)
    return rest


def _next_byte(stream: BinaryIO) -> bytes:
    return stream.peek(1)[:1]  # type: ignore[attr-defined]


class _Borrowed:
    """A stream for Arrow, which would close the real one before we have seen whether the file changed."""

    closed = False

    def __init__(self, stream: BinaryIO) -> None:
        self.read = stream.read

    def close(self) -> None:
        pass
