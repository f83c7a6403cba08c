"""Recognises section headings, repeat counts and singer labels. Each must match a whole text."""

import re
import unicodedata
from typing import NamedTuple

_REFRAINS = (
    r"chorus|refrain|refr\.?|ref\.|hook|estribillo|coro|refrao|ritornello|rit\.|refrein|refren|refrang|omkvæd|omkved"
    r"|kehrvers|kehrreim|kertosae|nakarat|reff|diep khuc|đ(?:iep khuc|k)|припев|приспів|ρεφρεν|פזמון"
    r"|(?:大|落ち|ラス)?サビ|副歌|후렴구?|코러스"
)
_SECTIONS = (
    r"verses?|stanza|bridge|intro|introduction|outro|coda|reprise|middle (?:8|eight)|couplet|pont|strophe"
    r"|vorspiel|zwischenspiel|nachspiel|uberleitung|vers|verso|estrofa|estrofe|puente|ponte|strofa|strofe"
    r"|zwrotka|sloka|sakeisto|introducao|introduccion|introduzione|interludio"
    r"|куплет|бридж|вступление|проигрыш|интро|аутро|предприпев|кода"
    r"|イントロ|アウトロ|[a-d]メロ|主歌|[导導]歌|[预預]副歌|[桥橋]段|[过過][门門]|尾[声聲奏]|벌스|브릿지|인트로|아웃트로|프리코러스"
)
_NEEDS_NUMBER_OR_COLON = (
    r"part|section|solo|break|breakdown|tag|vamp|ending|rap|spoken|teil|parte|partie|ref|r|v"
)
_QUALIFIER = (
    r"(?:pre|pos|post|vor|last|final|first|second|third|fourth|half|double|\d{1,2}(?:st|nd|rd|th|er|e|\.)?)"
)
_NUMBER = r"\d{1,2}[a-d]?|[a-d]|i{1,3}|iv|vi{0,3}|one|two|three|four|five|six|[一二三四五六]"
_HEADING = re.compile(
    rf"(?P<repeat>repeat (?:the )?)?(?P<qualifier>{_QUALIFIER}[- ]?)?"
    rf"(?:(?P<refrain>{_REFRAINS})|(?P<section>{_SECTIONS})|(?P<weak>{_NEEDS_NUMBER_OR_COLON}))"
    rf"(?:[ #.]*(?=[\d一-龥])| )?(?P<number>(?<![a-z])(?:{_NUMBER})|\d{{1,2}})?\.?(?P<colon> ?:)?"
    r"|(?P<numbered>[第제]? ?[\d一二三四五六]{1,2} ?[番절段节節]) ?:?"
)
_AMBIGUOUS_HEADINGS = frozenset(
    ("verse", "bridge", "refrain", "hook", "couplet", "pont", "ponte", "puente", "coro", "verso", "vers")
)
_COUNT = r"[x×х*] ?([2-9])|([2-9]) ?(?:[x×х]|times|fois|veces|mal|раза?|回|遍|번)"
_REPEAT = re.compile(
    rf" ?[(\[（] ?(?:repeat )?(?:{_COUNT}|twice|bis) ?[)\]）]:?$| (?:[x×] ?([2-9])|([2-9])[x×]):?$",
    re.IGNORECASE,
)
_HEADING_REPEAT = re.compile(rf"[ ,:-]*(?:{_COUNT}|twice|bis):?$")
_DECORATION = "[](){}<>【】〔〕*_#=~-–— "
_SINGER = re.compile(
    r"(?:[男女合齐齊童](?:[声聲唱合生])?|男女|全[员員]|남자?|여자?|함께|같이|все|хор"
    r"|male|female|both|all|men|women|man|woman|duet|together|tutti|unison|solo|soloist|choir|leader|cantor"
    r"|congregation|(?:soprano|alto|tenor|baritone)s?|bass(?:es)?|singer|alle|tous|todos)(?: ?\d)?",
    re.IGNORECASE,
)
_MAX_HEADING_CHARACTERS = 80


class Heading(NamedTuple):
    refrain_name: str | None
    """Identifies the refrain that the heading starts or repeats. None for any other section."""
    repeat_count: int = 1
    is_ambiguous: bool = False
    """The heading is one word that is also sung, such as "bridge"."""


def split_repeat_count(text: str) -> tuple[str, int]:
    """Return `text` without a final repeat mark such as `(x2)`, and the count, which is 1 with no mark."""
    return _split_count_suffix(text, _REPEAT)


def _split_count_suffix(text: str, pattern: re.Pattern[str]) -> tuple[str, int]:
    mark = pattern.search(text, max(len(text) - 24, 0))
    if mark is None:
        return text, 1
    return text[: mark.start()], int(mark[mark.lastindex]) if mark.lastindex else 2


def parse_heading(text: str) -> Heading | None:
    """Return the heading that `text` is, such as `Verse 2`, `[Chorus: Ann]` or `Припев (x2)`, or None."""
    if len(text) > _MAX_HEADING_CHARACTERS:
        return None
    name, outer_count = split_repeat_count(_normalize(text))
    is_bracketed = name.startswith(("[", "【"))
    # A note after the name, as in "Chorus (all)", or the singers' names inside square brackets.
    name = re.sub(r"(?<=\w) ?\([^()]*\)(?=:?$)", "", name)
    name, count = _split_count_suffix(name.strip(_DECORATION), _HEADING_REPEAT)
    if is_bracketed and not re.search(r"[\]】].*\w", name):
        name = name.partition(":")[0]
    heading = _HEADING.fullmatch(name.strip(_DECORATION))
    if heading is None:
        return None
    if heading["weak"] and not (heading["colon"] or is_bracketed or (heading["number"] or "").isdigit()):
        return None
    qualifier = (heading["qualifier"] or "").rstrip("- ")
    prefix = qualifier if qualifier in ("pre", "pos", "post", "vor") else ""
    is_refrain = heading["refrain"] or heading["weak"] in ("r", "ref")
    hook = "hook" if heading["refrain"] == "hook" else ""
    refrain_name = f"{prefix}{hook}:{heading['number'] or ''}" if is_refrain else None
    is_ambiguous = text.isalpha() and (text.islower() or name in _AMBIGUOUS_HEADINGS)
    return Heading(refrain_name, max(count, outer_count), is_ambiguous)


def _normalize(text: str) -> str:
    """Return `text` in lower case, with narrow characters and no Latin or Greek accents."""
    if text.isascii():
        return text.lower()
    unaccented = re.sub(r"(?<![Ѐ-ӿ])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", unaccented).lower()


def is_singer_label(text: str) -> bool:
    """Return whether `text` is a generic name for who sings, such as `男`, `Both` or `Alto`."""
    return _SINGER.fullmatch(text.strip()) is not None
