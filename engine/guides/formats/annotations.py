"""Separates lyrics from annotations: headings, credits, chords, singer labels and studio notes.

A lyric classified as an annotation can mute the lead. In a lyric file only structure removes text, and the
word lists of `studio_notes` apply only to DAW markers.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto

from unchoir.engine.guides.formats.chords import find_chord_lines
from unchoir.engine.guides.formats.credits import count_byline_names, is_metadata
from unchoir.engine.guides.formats.headings import is_singer_label, parse_heading, split_repeat_count
from unchoir.engine.guides.formats.studio_notes import is_studio_note, is_studio_term


class Kind(Enum):
    LYRIC = auto()
    ANNOTATION = auto()
    AMBIGUOUS = auto()
    """One word, such as "bridge": an annotation, unless it is among the words of a line."""
    REST = auto()
    """Marks the start of a passage with no singing."""
    BLANK = auto()


SQUARE_BRACKETS = re.compile(r"\[[^\[\]]*\]|【[^【】]*】")
_ROUND_BRACKETS = re.compile(r"[(（][^()（）]*[)）]")
_NOTE_SYMBOLS = re.compile("[♪♫♬♩🎵🎶]")
_REST = re.compile(
    r"(instrumental|interlude|musical interlude)( (break|solo|intro|outro|section|\d+))?"
    r"|(guitar|piano|sax|drum|bass|organ|synth) solo( \d+)?|tacet|no vocals?|[前間间後]奏|[전간]주"
)
_BRACKETED_REST = frozenset(("rest", "silence", "sil", "pause", "music"))
_STAGE_DIRECTION = re.compile(
    r"applause|laugh(s|ing|ter)|cheer(s|ing)|spoken|whispered|humming|singing|vocali[sz]ing|inaudible|solo"
    r"|repeat( (and|to) fade)?|fade out|(\w+ ){0,2}music (playing|plays|continues|fades|ends)"
    r"|(upbeat|soft|gentle|dramatic|instrumental) music",
    re.IGNORECASE,
)
_MULTIPLIER = re.compile(r"[x×] ?\d+|\d+ ?[x×]")
_LABEL = re.compile(r"([^:：]{1,24}?) ?[:：]\s*")


def classify_lines(texts: Sequence[str], daw_markers: bool) -> list[tuple[Kind, str]]:
    """Return the kind of each of a file's `texts`, with the text that remains without inline annotations.

    An annotation keeps its whole text. Studio notes are annotations only if `daw_markers`.
    """
    singer_names = _find_singer_names(texts)
    results_by_text = {text: _classify_line(text, singer_names, daw_markers) for text in set(texts)}
    results = [results_by_text[text] for text in texts]
    for index in find_chord_lines([text if kind is Kind.LYRIC else "" for kind, text in results]):
        results[index] = Kind.AMBIGUOUS if texts[index].isalpha() else Kind.ANNOTATION, texts[index]
    for index in _find_bylines(results, daw_markers):
        results[index] = Kind.ANNOTATION, texts[index]
    return results


def _find_singer_names(texts: Sequence[str]) -> set[str]:
    """Return the names before a colon, if two or more of them each label different lines."""
    lines_by_name = defaultdict(set)
    for text in texts:
        if (label := _LABEL.match(text)) and all(
            word.isalpha() and not word.islower() for word in label[1].split()
        ):
            lines_by_name[label[1]].add(text[label.end() :])
    names = {name for name, lines in lines_by_name.items() if len(lines) > 1}
    return names if len(names) > 1 else set()


def _find_bylines(results: Sequence[tuple[Kind, str]], daw_markers: bool) -> list[int]:
    """Return the indices of lines like "Words by Ann Lee", except between a lyric file's sung lines."""
    name_counts = {
        index: count_byline_names(text) for index, (kind, text) in enumerate(results) if kind is Kind.LYRIC
    }
    lyric_indices = [index for index, count in name_counts.items() if not count]
    if daw_markers or not lyric_indices:
        return [index for index, count in name_counts.items() if count]
    # A full name may also follow the first line, which is then the title.
    body_index = lyric_indices[min(1, len(lyric_indices) - 1)]
    return [
        index
        for index, count in name_counts.items()
        if (count and not lyric_indices[0] < index < lyric_indices[-1]) or (count > 1 and index < body_index)
    ]


def _classify_line(line: str, singer_names: set[str], daw_markers: bool) -> tuple[Kind, str]:
    words = " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", line).casefold()))
    if _REST.fullmatch(words) or (words in _BRACKETED_REST and line[0] in "[(<{"):
        return Kind.REST, line
    if not words:
        return Kind.BLANK, line
    if is_metadata(line) or (daw_markers and line[0] == "#"):
        return Kind.ANNOTATION, line
    text = _strip_inline_annotations(line, singer_names, daw_markers)
    kind = _classify_text(text, daw_markers) if any(map(str.isalnum, text)) else Kind.ANNOTATION
    return kind, line if kind is Kind.ANNOTATION else text


def _classify_text(text: str, daw_markers: bool) -> Kind:
    if text.startswith(("/", "{")):  # typed phonemes
        return Kind.LYRIC
    if heading := parse_heading(text):
        return Kind.AMBIGUOUS if heading.is_ambiguous else Kind.ANNOTATION
    if daw_markers and is_studio_note(text):
        return Kind.ANNOTATION
    return Kind.AMBIGUOUS if daw_markers and is_studio_term(text) else Kind.LYRIC


def _strip_inline_annotations(text: str, singer_names: set[str], daw_markers: bool) -> str:
    """Remove square brackets, a leading label, and the round brackets whose content is not sung."""

    def is_label(name: str) -> bool:
        is_singer = name in singer_names or is_singer_label(name)
        return is_singer or _classify_text(name, daw_markers) is not Kind.LYRIC

    def replace_brackets(brackets: re.Match[str]) -> str:
        content = brackets[0][1:-1].strip()
        is_repeat_mark = split_repeat_count(brackets[0])[1] > 1 or _MULTIPLIER.fullmatch(content)
        is_direction = _STAGE_DIRECTION.fullmatch(content) or _REST.fullmatch(content.casefold())
        # "(all)" and "(together)" are also echoes, so only a label that starts the line counts.
        is_annotation = _classify_text(content, daw_markers) is not Kind.LYRIC or (
            brackets.start() == 0 and not content.islower() and is_singer_label(content)
        )
        return "" if is_repeat_mark or is_direction or is_annotation else brackets[0]

    text = _NOTE_SYMBOLS.sub(" ", SQUARE_BRACKETS.sub("", text)).strip()
    text = _ROUND_BRACKETS.sub(replace_brackets, text).strip()
    if (label := _LABEL.match(text)) and (is_label(label[1]) or parse_heading(label[0].strip())):
        text = text[label.end() :]
    return " ".join(text.split())
