"""The XML header. Nothing in it is trusted until it has been held against the file."""

import datetime as dt
import functools
import re
import xml.etree.ElementTree as ET
from collections.abc import Mapping
from dataclasses import astuple, dataclass

from dqengine.errors import FileError
from dqengine.io.files import InputFile
from dqengine.table.display import NumberFormat
from dqkernels.records import MAX_WIDTH

MAX_HEADER_BYTES = 64 << 20
MAX_FIELDS = 20_000
MAX_ROWS = 2**31 - 2
_MAX_EMPTY_RECORDS = 10_000_000  # records of no bytes: the file's size cannot vouch for their count
_FORMAT_ELEMENTS = ("Type", "nDec", "UseThou", "Fmt", "Dec", "Thou")
_DEFAULT_FORMAT = astuple(NumberFormat())
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(eq=False)
class Field:
    name: str
    bit: int
    width: int
    bias: int
    format: NumberFormat
    symbols: int
    offset: int
    length: int
    comment: str
    tags: tuple[str, ...]

    @property
    def first_bad_index(self) -> int:
        """No row may point this far. qvdrs stores NULL as the index after the last symbol, so that one is allowed."""
        return self.symbols + (self.bias == 0)


@dataclass
class Header:
    name: str
    fields: list[Field]
    record_size: int
    rows: int
    records_offset: int
    lineage: tuple[tuple[str, str], ...]
    comment: str
    tags: tuple[str, ...]
    size: int = 0  # where the body begins

    @property
    def is_tight(self) -> bool:
        """Whether the fields fill each record exactly, as Qlik's do."""
        bit = 0
        for field in sorted((field for field in self.fields if field.width), key=lambda field: field.bit):
            if field.bit != bit:
                return False
            bit += field.width
        return bit == 8 * self.record_size


def damaged(file: InputFile, problem: str) -> FileError:
    return file.error(f"is damaged: {problem}; store the QVD again")


def read(file: InputFile) -> Header:
    xml = _xml_bytes(file)
    if b"<!DOCTYPE" in xml or b"<!ENTITY" in xml:
        raise damaged(file, "its header declares XML entities, which no QVD does")
    # An XML parser would turn CRLF into LF, and comments and lineage must come out as they went in.
    inner = xml[xml.index(b"<QvdTableHeader") :].rstrip().replace(b"\r", b"&#13;")
    try:
        root = ET.fromstring(inner)
        for element, cure in (("EncryptionInfo", "encryption"), ("Compression", "compression")):
            if (found := root.find(element)) is not None and (len(found) or (found.text or "").strip()):
                raise file.error(f"is {cure.replace('ion', 'ed')}, and only Qlik can read it; store it without {cure}")
        header = _header(root)
    except ET.ParseError as error:
        raise damaged(file, f"its header is not valid XML ({error})") from None
    except ValueError as error:
        raise damaged(file, str(error)) from None
    header.size = len(xml) + 1
    _check(header, file)
    return header


def _xml_bytes(file: InputFile) -> bytes:
    with file.open() as stream:
        data = stream.read(1 << 14)
        if b"<QvdTableHeader" not in data[:1024].partition(b"\0")[0]:
            raise file.error(f"is not a QVD: {_what_instead(data)}")
        while (end := data.find(b"\0")) < 0:
            if len(data) >= MAX_HEADER_BYTES:
                raise file.error(f"has a header of over {MAX_HEADER_BYTES >> 20} MB, which is the limit")
            if not (more := stream.read(len(data))):
                raise file.error("is truncated: it ends inside its header; copy or store it again")
            data += more
    return data[:end]


def _what_instead(start: bytes) -> str:
    if not start:
        return "it is empty"
    if start.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; fetch the data with git lfs pull"
    if start.startswith(b"<?xml"[: len(start)]):
        return "it is XML without a QVD header, or has been truncated"
    return "it has no QVD header" + ("" if b"\0" in start else "; if it is a CSV file, name it .csv")


def _texts(element: ET.Element | None) -> dict[str, str | None]:
    """The text of each child, by its tag. If a tag repeats, the first counts."""
    return {} if element is None else {child.tag: child.text for child in reversed(element)}


def _integer(texts: Mapping[str, str | None], name: str, least: int = 0) -> int:
    if (number := _as_integer(text := texts.get(name) or "")) is None or number < least:
        raise ValueError(f'its header gives "{text.strip()[:30]}" for {name}')
    return number


@functools.lru_cache(4096)  # the files of a glob repeat most of their numbers
def _as_integer(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text := text.strip()) else None


@functools.lru_cache(256)
def _number_format(*given: str | None) -> NumberFormat:
    kind, *rest = (text or default for text, default in zip(given, _DEFAULT_FORMAT, strict=True))
    return NumberFormat("UNKNOWN" if kind == "0" else kind, *rest)  # old builds spell it 0


def _inside(element: ET.Element, name: str) -> list[ET.Element]:
    """A path such as Tags/* would be followed in Python, at many times the cost."""
    return [child for found in element.findall(name) for child in found]


def _strings(element: ET.Element, name: str) -> tuple[str, ...]:
    return tuple([tag.text or "" for tag in _inside(element, name) if tag.tag == "String"])


def _field(element: ET.Element) -> Field:
    texts = _texts(element)
    return Field(
        name=texts.get("FieldName") or "",
        bit=_integer(texts, "BitOffset"),
        width=_integer(texts, "BitWidth"),
        bias=_integer(texts, "Bias", -(2**31)),
        format=_number_format(*map(_texts(element.find("NumberFormat")).get, _FORMAT_ELEMENTS)),
        symbols=_integer(texts, "NoOfSymbols"),
        offset=_integer(texts, "Offset"),
        length=_integer(texts, "Length"),
        comment=texts.get("Comment") or "",
        tags=_strings(element, "Tags"),
    )


def _header(root: ET.Element) -> Header:
    texts = _texts(root)
    header = Header(
        name=texts.get("TableName") or "",
        fields=[_field(element) for element in _inside(root, "Fields")],
        record_size=_integer(texts, "RecordByteSize"),
        rows=_integer(texts, "NoOfRecords"),
        records_offset=_integer(texts, "Offset"),
        lineage=tuple(
            (entry.findtext("Discriminator", ""), entry.findtext("Statement", ""))
            for entry in _inside(root, "Lineage")
            if entry.tag == "LineageInfo"
        ),
        comment=texts.get("Comment") or "",
        tags=_strings(root, "TableTags"),
    )
    if _integer(texts, "Length") != header.rows * header.record_size:
        raise ValueError("NoOfRecords, RecordByteSize and Length disagree")
    return header


def _check(header: Header, file: InputFile) -> None:
    expected = header.size + header.records_offset + header.rows * header.record_size
    if file.size < expected:
        raise file.error(f"is truncated: it has {file.size:,} of {expected:,} bytes; copy or store it again")
    if file.size > expected + (1 << 20) or (file.size > expected and file.read(expected, file.size - expected).any()):
        raise damaged(file, f"{file.size - expected:,} bytes follow the last record that its header counts")
    if len(header.fields) > MAX_FIELDS or header.rows > (MAX_ROWS if header.record_size else _MAX_EMPTY_RECORDS):
        raise file.error(f"is past the limit of {MAX_FIELDS:,} fields and {MAX_ROWS:,} rows")
    if not header.fields:
        raise damaged(file, "it has no fields")
    if sum(field.length for field in header.fields) > header.records_offset:
        raise damaged(file, "its symbols run into its records")
    for field in header.fields:
        if field.offset + field.length > header.records_offset or field.symbols > min(field.length // 2, MAX_ROWS):
            raise damaged(file, f'the symbols of "{field.name}" do not fit where its header puts them')
        if field.width > MAX_WIDTH or (
            header.rows and field.width and field.bit + field.width > 8 * header.record_size
        ):
            raise damaged(file, f'the bits of "{field.name}" do not fit in a record')


Element = tuple[str, "str | int | list[Element]"]


def write(header: Header) -> bytes:
    """The whole header of Qlik build 50689, in its order."""

    def strings(texts: tuple[str, ...]) -> list[Element]:
        return [("String", text) for text in texts]

    def field_elements(field: Field) -> list[Element]:
        return [
            ("FieldName", field.name),
            ("BitOffset", field.bit),
            ("BitWidth", field.width),
            ("Bias", field.bias),
            ("NumberFormat", list(zip(_FORMAT_ELEMENTS, vars(field.format).values(), strict=True))),
            ("NoOfSymbols", field.symbols),
            ("Offset", field.offset),
            ("Length", field.length),
            ("Comment", field.comment),
            ("Tags", strings(field.tags)),
        ]

    table: list[Element] = [
        ("QvBuildNo", 50689),
        ("CreatorDoc", "dqengine"),
        ("CreateUtcTime", f"{dt.datetime.now(dt.UTC):%Y-%m-%d %H:%M:%S}"),
        ("SourceCreateUtcTime", ""),
        ("SourceFileUtcTime", ""),
        ("SourceFileSize", -1),
        ("StaleUtcTime", ""),
        ("TableName", header.name),
        ("Fields", [("QvdFieldHeader", field_elements(field)) for field in header.fields]),
        ("Compression", ""),
        ("RecordByteSize", header.record_size),
        ("NoOfRecords", header.rows),
        ("Offset", header.records_offset),
        ("Length", header.rows * header.record_size),
        ("Lineage", [("LineageInfo", [("Discriminator", d), ("Statement", s)]) for d, s in header.lineage]),
        ("Comment", header.comment),
        ("EncryptionInfo", ""),
        ("TableTags", strings(header.tags)),
        ("ProfilingData", ""),
    ]
    declaration = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\r\n'
    return (declaration + _xml(("QvdTableHeader", table), " ") + "\0").encode()


def _xml(element: Element, indent: str) -> str:
    tag, content = element
    if isinstance(content, list):
        inner = "".join(_xml(child, indent + "  ") for child in content)
        inner = inner and f"\r\n{inner}{indent}"
    elif _NOT_XML.search(inner := str(content)):
        raise FileError(f"the {tag} {inner!r} has a control character, which a QVD cannot hold; change it")
    else:
        inner = inner.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return f"{indent}<{tag}>{inner}</{tag}>\r\n"
