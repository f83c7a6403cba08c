"""Parses untimed lyrics, as pasted from a lyrics site, a hymnal or a chord sheet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from unchoir.engine.guides.formats.annotations import Kind, classify_lines
from unchoir.engine.guides.formats.credits import strip_site_boilerplate
from unchoir.engine.guides.formats.document import Document
from unchoir.engine.guides.formats.errors import check_count
from unchoir.engine.guides.formats.headings import Heading, parse_heading, split_repeat_count
from unchoir.engine.guides.formats.htk import extract_phoneme
from unchoir.engine.guides.formats.phonemes import is_rest, try_parse_phonemes
from unchoir.engine.guides.formats.spelling import restore_spacing
from unchoir.engine.guides.formats.syllables import classify_unit
from unchoir.engine.guides.formats.text import normalize_text
from unchoir.engine.guides.guide import Guide, Lyric, Unit

_SUFFIXES = ("", ".txt", ".text", ".lrc", ".lab", ".lyrics", ".md", ".cho")
_VERSE_NUMBER = re.compile(r"^(?:\(\d{1,2}\)|\d{1,2}[.)．、）])(?: |$|(?=[^\W\d]))|^[IVX]{1,4}\.$")
_BARE_VERSE_NUMBER = re.compile(r"(\d{1,2})(?:$| ?(?=\W?[^\W\d]))")
_COMMENT = re.compile(r"#+ .*[^#]|#+[^\W\d].*:.*|\{\w+:.*\}|\{(?:so[cv]|eo[cv]|(?:start|end)_of_\w+)\}")
_LABELLED_LINE = re.compile(r"(\[[^\]]{1,40}\]|[^:：]{1,24}[:：])")


@dataclass
class _Section:
    heading: Heading | None = None
    lines: list[Lyric] = field(default_factory=list)


def count_matches(document: Document) -> int:
    """Return 1 if `document` has a plain-text suffix or is empty, else 0."""
    return int(document.suffix in _SUFFIXES or not document.first_lines)


def read_parts(document: Document) -> list[Guide]:
    """Return the one guide of the plain-text `document`, with repeats expanded."""
    # Count repeated lines before classifying them, which is the slow step.
    check_count(sum(split_repeat_count(line.rstrip())[1] for _, line in document.lines if line), "lines")
    originals = [normalize_text(line) for _, line in document.lines]
    texts = _strip_verse_numbers(strip_site_boilerplate(originals))
    if symbols := try_parse_phonemes([extract_phoneme(text) for text in texts if text]):
        phonemes = (Lyric(None, None, symbol, Unit.PHONEME) for symbol in symbols if not is_rest(symbol))
        return [Guide(tuple(phonemes))]
    repeats = [split_repeat_count(text) for text in texts]
    classified = classify_lines([text for text, _ in repeats], daw_markers=False)
    is_word_list = all(classify_unit(text) is not Unit.LINE for text in texts)
    is_double_spaced = not any(first and second for first, second in pairwise(originals))
    sections, annotations = [_Section()], []
    previous = ""
    for index, (original, text, (kind, line)) in enumerate(zip(originals, texts, classified, strict=True)):
        is_sung = not _COMMENT.fullmatch(text) and (
            kind is Kind.LYRIC or (kind is Kind.AMBIGUOUS and is_word_list)
        )
        heading = _find_heading(text, is_sung)
        is_stanza_break = not original and not (is_double_spaced and previous and sections[-1].lines)
        if heading or is_stanza_break or kind is Kind.REST:
            sections.append(_Section(heading))
        if is_sung:
            line = line.strip("# ") if line.endswith("#") else line
            lyric = Lyric(None, None, line, written_text=restore_spacing(line, document.lines[index][1]))
            sections[-1].lines += [lyric] * repeats[index][1]
        elif any(map(str.isalnum, original)):
            annotations.append(Lyric(None, None, original))
        previous = original
    return [Guide(tuple(_expand_repeats(sections)), annotations=tuple(annotations))]


def _strip_verse_numbers(texts: Sequence[str]) -> list[str]:
    """Remove `1.` and `1)`. A bare number is a verse number only in a sequence that counts up from 1 or 2."""
    stripped = [_VERSE_NUMBER.sub("", text) for text in texts]
    matches = {
        index: match
        for index, text in enumerate(texts)
        if (match := _BARE_VERSE_NUMBER.match(text))
        and not text[match.end() : match.end() + 1].islower()
        and parse_heading(text) is None
    }
    numbers = {index: int(match[1]) for index, match in matches.items()}
    verse_indices: list[int] = []
    for index, number in numbers.items():
        if number == numbers[verse_indices[-1]] + 1 if verse_indices else number in (1, 2):
            verse_indices.append(index)
    for index in verse_indices if len(verse_indices) > 1 else ():
        stripped[index] = texts[index][matches[index].end() :]
    return stripped


def _find_heading(text: str, is_sung: bool) -> Heading | None:
    """Return the heading that `text` is, or that precedes the lyrics in it."""
    if not is_sung:
        return parse_heading(text)
    label = _LABELLED_LINE.match(text)
    return parse_heading(label[0]) if label else None


def _expand_repeats(sections: Sequence[_Section]) -> list[Lyric]:
    """Return the lines in sung order. A refrain's heading with no lines repeats that refrain."""
    expanded: list[Lyric] = []
    refrains: dict[str, list[Lyric]] = {}
    pending_heading: Heading | None = None
    for section in sections:
        heading, lines = section.heading or pending_heading, section.lines
        name = heading.refrain_name if heading else None
        if name is not None:
            # "Chorus" after "Chorus 1" repeats the latest refrain of its type.
            unnumbered_name = name.partition(":")[0] + ":"
            if lines:
                refrains[name] = refrains[unnumbered_name] = lines
            lines = refrains.get(name) or refrains.get(unnumbered_name, [])
        # An empty line may separate a heading from its lines.
        pending_heading = None if lines else heading
        expanded += lines * (heading.repeat_count if heading else 1)
        check_count(len(expanded), "lines")
    return expanded
