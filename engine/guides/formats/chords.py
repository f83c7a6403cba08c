"""Recognises the chord lines and tablature of a chord sheet."""

import re
from collections.abc import Sequence

_LETTER_ROOT = r"(?:[CDFG]is|[DG]es|[AE]s(?!us)|[A-H][#b♭♯]?)"
_SOLFEGE_ROOT = r"(?:Do|R[eé]|Mi|Fa|Sol|La|Si|DO|RE|MI|FA|SOL|LA|SI)[#b♭♯]?"
_QUALITY = (
    r"(?:maj|Maj|min|dim|aug|sus|add|alt|omit|no(?=\d)|[mM°ºøΔ△+*-]|[#b♭♯]?\d{1,2}|/(?=\d)|[(),]){0,12}+"
)
_LETTER_CHORD = re.compile(rf"\(?{_LETTER_ROOT}{_QUALITY}(?:/{_LETTER_ROOT})?\)?")
_SOLFEGE_CHORD = re.compile(rf"\(?{_SOLFEGE_ROOT}{_QUALITY}(?:/{_SOLFEGE_ROOT})?\)?")
_LOWER_CASE_CHORD = re.compile(r"(?:[a-h]|[cdfg]is)\d?")
_FILLER = re.compile(r"[-–/%.:]+|\(?(?:N\.?C\.?|[x×]\d|\d[x×])\)?")
_UNAMBIGUOUS_CHORD = re.compile(r"\w[\d#♭♯/°øΔ+]|sus\b|maj\b|N\.C\.")
_TABLATURE = re.compile(r"(?:[A-Ha-h][#b]? ?)?[|:][-\d|:hpbrxs/\\~^()* ]*--[-\d|:hpbrxs/\\~^()* ]*")
_MAX_CHORD_LINE_CHARACTERS = 200


def find_chord_lines(texts: Sequence[str]) -> set[int]:
    """Return the indices of the chord lines in `texts`.

    A line that could be sung ("Hm", "A B C", "Do Re Mi") counts only if another line is certainly chords.
    """
    chord_indices: set[int] = set()
    ambiguous_indices: dict[re.Pattern[str], set[int]] = {_LETTER_CHORD: set(), _SOLFEGE_CHORD: set()}
    notations = set()
    for index, text in enumerate(texts):
        if len(text) > _MAX_CHORD_LINE_CHARACTERS:
            continue
        if _TABLATURE.fullmatch(text):
            chord_indices.add(index)
            continue
        tokens = [token for token in text.replace("|", " ").split() if not _FILLER.fullmatch(token)]
        if not tokens and "N.C" in text:
            chord_indices.add(index)
        for notation, indices in ambiguous_indices.items():
            if not _has_only_chords(tokens, notation):
                continue
            if _is_unambiguous(text, tokens, notation):
                chord_indices.add(index)
                notations.add(notation)
            elif notation is _LETTER_CHORD or len(set(tokens)) > 1:
                indices.add(index)
    return chord_indices.union(*(ambiguous_indices[notation] for notation in notations))


def _has_only_chords(tokens: Sequence[str], notation: re.Pattern[str]) -> bool:
    is_chord = (notation.fullmatch(token) or _LOWER_CASE_CHORD.fullmatch(token) for token in tokens)
    # A final comma or hyphen belongs to a word or a syllable.
    is_text = any(token.endswith(",") for token in tokens) or (len(tokens) == 1 and tokens[0].endswith("-"))
    return not is_text and all(is_chord) and (any(map(notation.fullmatch, tokens)) or len(set(tokens)) > 1)


def _is_unambiguous(text: str, tokens: Sequence[str], notation: re.Pattern[str]) -> bool:
    if not any(map(notation.fullmatch, tokens)):
        return False
    if _UNAMBIGUOUS_CHORD.search(" ".join(tokens)) or "N.C." in text or "|" in text:
        return True
    if len(set(tokens)) < 2 or not all(map(notation.fullmatch, tokens)):
        return False
    if notation is _SOLFEGE_CHORD:
        return any(token.endswith("m") for token in tokens)
    return "".join(tokens) not in "ABCDEFGH"
