"""What a column's name says about it. Names only ever support what the values show."""

import functools
import re


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


KEY = _set("id key num number no nr code cd sk pk fk ref via sku guid uuid")
POSTCODE = _set("zip zipcode postal postcode postalcode plz cep")
PHONE = _set("phone telephone tel telefon telefone telefono mobile fax phonenumber")
CODE = POSTCODE | PHONE | _set("extension ean isbn issn upc gtin")
MONEY = _set("amount amt price total subtotal cost freight revenue sales salary fee fare betrag preis valor")
NEVER_NEGATIVE = MONEY | _set(
    "qty quantity count units stock weight length width height distance duration age discount population menge"
)
MEASURE = NEVER_NEGATIVE | _set("year level value rate score")
SIGNED = _set("change delta diff difference variance net margin profit balance adjustment growth gain log error date")
LINE = _set("line lineno linenumber item pos position seq sequence version revision row")
DOCUMENT = _set("invoice receipt voucher cheque journal ticket seq sequence rechnung beleg")
KIND = _set("type kind class currency unit uom")
EVENT = DOCUMENT | _set(
    "order transaction trans txn event sale booking payment trip case incident call record row line"
)
PARENT = _set("parent manager reports supervisor")
# What rows refer to, and what there will be more of tomorrow.
OPEN_ENDED = _set(
    "customer client user member store shop product item employee supplier vendor account station device sensor "
    "city country county state name company brand"
)
COUNTRY = _set("country land pais")
_PLACES = {
    "street": _set("address street"),
    "postcode": POSTCODE,
    "city": _set("city town ort"),
    "region": _set("county region state province"),
    "country": COUNTRY,
}
LOAD = _set("load loaded etl extract extracted snapshot import imported batch")
EARLY = _set("start started begin from open opened create created order ordered birth issue issued pickup admission in")
LATE = _set(
    "end ended finish finished to until close closed ship shipped delivery delivered update updated modified paid "
    "resolved completed dropoff discharge hire out return returned"
)
PAST = _set("created creation order ordered birth born dob invoice posted published registered signup transaction")
PLANNED = _set("due required expected planned promised scheduled target expiry expires expiration maturity valid next")
CALENDAR = _set(
    "jan feb mar apr may jun jul aug sep oct nov dec january february march april june july august september october "
    "november december mon tue wed thu fri sat sun monday tuesday wednesday thursday friday saturday sunday"
)


@functools.lru_cache(4096)
def words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+", name))


def says(name: str, vocabulary: frozenset[str]) -> bool:
    return not vocabulary.isdisjoint(words(name))


@functools.lru_cache(4096)
def subject(name: str) -> tuple[str, ...]:
    """What a key identifies: customer, for CustomerID."""
    return tuple(word for word in words(name) if word not in KEY and word != "index")


def is_key(name: str) -> bool:
    found = words(name)
    return (
        name.startswith("%")
        or found == ("index",)
        or (bool(found) and (found[-1] in KEY or found[0] in ("id", "key", "cod")))
    )


def place(name: str) -> str | None:
    """Which part of an address it is."""
    last = frozenset(subject(name)[-1:] if words(name)[-1:] != ("name",) else words(name)[-2:-1])
    return next((part for part, vocabulary in _PLACES.items() if last & vocabulary), None)


def alike(a: str, b: str) -> bool:
    """Whether one word is short for the other, as cat is for categories and ship for shippers."""
    short, long = sorted((a, b), key=len)
    return a == b or (len(short) >= 3 and long.startswith(short.removesuffix("y")))


@functools.lru_cache(4096)
def likeness(these: tuple[str, ...], those: tuple[str, ...]) -> float:
    """1 where the words agree, less where one name only adds words in front (bill to customer), and otherwise 0."""
    these, those = (tuple(w for w in side if w not in ("dim", "fact", "tbl", "stg")) for side in (these, those))
    if not (these and those and all(map(alike, reversed(these), reversed(those)))):
        return 0
    return min(len(these), len(those)) / max(len(these), len(those))


def label(name: str) -> str:
    """The name as a part of a rule's name."""
    return "".join(part[0].upper() + part[1:] for part in re.findall(r"[^\W_]+", name)) or "Field"
