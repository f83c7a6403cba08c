"""Classifies and splits part names: voice types, instruments, and lists of voices."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from unchoir.engine.guides.guide import Guide

_VOICE_TYPES = {
    "mezzo": r"mez+o(?:[- ]?sopran\w*)?s?|mez|mz|m[- .]{0,2}s(?:op)?|メゾ(?:ソプラノ)?|меццо(?:-сопрано)?",
    "countertenor": r"(?:counter|contre|contra)[- ]?t[eé]nor\w*",
    "soprano": r"sop(?:ran\w*|r)?s?|sop[rl]aan|trebles?|tiple|ソプラノ|сопрано|소프라노|女高音?",
    "alto": r"alt(?:[oie]|os|us|en|stimme)?|contralt(?:[oi]|os)|アルト|альты?|알토|女低音?",
    "tenor": r"t[eé]n(?:or\w*|öre)?|テノール|テナー|тенора?|테너|男高音?",
    "baritone": r"bar[iy](?:t[oó]n\w*)?|barítono|bar(?=\.|$)|バリトン|баритон|바리톤|男中音?",
    "bass": r"bass(?:es|o|i|e|us|timme|stimme)?|bas|bs|bässe|bajos?|baixos?|baß|バス|басы?|베이스|男低音?",
}
_INITIALS = {"s": "soprano", "m": "mezzo", "a": "alto", "t": "tenor", "b": "bass"}
_VOICE_TYPE = re.compile(
    r"(?<![^\W\d_])(?:"
    + "|".join(f"(?P<{voice_type}>{pattern})" for voice_type, pattern in _VOICE_TYPES.items())
    + r")(?![^\W\d_])",
    re.IGNORECASE,
)
_ROMAN_NUMERALS = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}
_NUMBER = re.compile(r"\d+|(?<![^\W\d_])(?:i{1,3}|iv)(?![^\W\d_])", re.IGNORECASE)
_CONJUNCTION = r"\s*[/&+,;|・]\s*|\s+(?:and|und|et|e|y)\s+"
_INITIAL = r"([SMATB])\.?(?:\s*(?:\d|I{1,3}\b))?"
_INITIAL_SEQUENCE = re.compile(rf"(?:{_INITIAL}(?:{_CONJUNCTION}|[\s-]*)){{1,8}}", re.IGNORECASE)
_QUALIFIER = re.compile(r"\b(?:solo|choir|chorus|chor|coro|divisi)\b|[():]", re.IGNORECASE)
_MAX_NAME_LENGTH = 100
_MAX_VOICE_NAMES = 8
_CHOIR = r"descant|cantus"
_GROUP = rf"{_CHOIR}|women|men|melody|harmony|lead|solo|choir|high|low"
_SOLOIST = r"vocals?|voices?|vox|voix|voce|voz|gesang|canto|melod\w+|lead|singer|ボーカル|メロディー?"
_INSTRUMENT = (
    r"piano\w*|klavier|keyboard|keys|organ\w*|orgel|orgue|harp\w*|cembalo|continuo|guitar\w*|gtr|viol\w+|cello"
    r"|strings?|contrabass\w*|flute|flauto|oboe|clarinet\w*|bassoon|horn|trumpet|trombone|tuba|sax\w*|brass"
    r"|synth\w*|pad|drums?|percussion|timpani|chords?|arpeggio|accomp\w*|reduction|click|ピアノ"
    r"|recorder|\w*flöte|posaune|ukulele|banjo|viol|viole|gamba|fagott\w*"
    r"|(?:double|electric|acoustic|upright|fretless|finger\w*|slap|e)[- .]*bass"
)


def _contains_word(pattern: str, name: str) -> bool:
    return re.search(rf"(?<![^\W\d_])(?:{pattern})(?![^\W\d_])", name, re.IGNORECASE) is not None


def is_instrument(name: str) -> bool:
    """Return whether the part `name` mentions an instrument."""
    return _contains_word(_INSTRUMENT, name)


def _find_voice_types(name: str) -> list[tuple[str, int]]:
    """Return each voice type in `name` with its offset. Initials count only in a name with no other words."""
    name = name[:_MAX_NAME_LENGTH]
    if matches := list(_VOICE_TYPE.finditer(name)):
        return [(match.lastgroup or "", match.start()) for match in matches]
    masked_name = _QUALIFIER.sub(lambda match: " " * len(match[0]), name)
    if not _INITIAL_SEQUENCE.fullmatch(masked_name.strip()):
        return []
    masked_name = re.sub(_CONJUNCTION, lambda match: " " * len(match[0]), masked_name)
    initials = list(re.finditer(_INITIAL, masked_name, re.IGNORECASE))
    letters = "".join(match[1] for match in initials).lower()
    # Voices are listed from the top down, which tells "SAT" and "TB" from "Sam" and "Bam".
    if not re.fullmatch("s*m*a*t*b*", letters) or re.search("[A-Z][a-z]", masked_name):
        return []
    return [(_INITIALS[letter], match.start()) for letter, match in zip(letters, initials, strict=True)]


def get_voice_types(name: str) -> set[str]:
    """Return the voice types that `name` mentions: "A.", "Alt" and "Contralto" all give {"alto"}."""
    return {voice_type for voice_type, _ in _find_voice_types(name)}


def get_voice_numbers(name: str) -> list[str]:
    """Return the numbers in `name` as digits: "Alto II" and "A2" both give ["2"]."""
    return [_ROMAN_NUMERALS.get(number.lower(), number) for number in _NUMBER.findall(name)]


def is_voice_type(name: str) -> bool:
    """Return whether `name` is one voice type, with an optional number and no other word."""
    word = _NUMBER.sub("", name).strip(" .")
    return bool(_VOICE_TYPE.fullmatch(word)) or word.lower() in _INITIALS


def _is_choir_voice(name: str) -> bool:
    return bool(get_voice_types(name) - {"bass"} or _contains_word(_CHOIR, name)) and not is_instrument(name)


def is_voice(name: str) -> bool:
    """Return whether the part `name` denotes a singer. "Bass" may be an instrument, so it does not."""
    return _is_choir_voice(name) or (_contains_word(_SOLOIST, name) and not is_instrument(name))


def select_sung_parts(parts: Sequence[Guide]) -> list[Guide]:
    """Return the `parts` that are neither accompaniment nor divisi, or all of them if none is left."""
    parts = [part for part in parts if not part.is_divisi] or parts
    has_choir = any(_is_choir_voice(part.part) for part in parts)
    is_band = not has_choir and any(is_instrument(part.part) for part in parts)
    sung_parts = [
        part
        for part in parts
        if part.lyrics or not (is_instrument(part.part) or (is_band and "bass" in get_voice_types(part.part)))
    ]
    return sung_parts or list(parts)


def split_voice_names(name: str) -> list[str]:
    """Return the voices that `name` lists, as in "Soprano/Alto", "S. A.", "SATB" or "Tenor I & II"."""
    is_one_voice = _contains_word(r"or|oder|ou|bass[- ]?bari\w+", name)
    if is_one_voice or is_instrument(name) or len(name) > _MAX_NAME_LENGTH:
        return [name]
    names: list[str] = []
    offsets = [offset for _, offset in _find_voice_types(name)]
    if len(offsets) > 1 and get_voice_numbers(name[: offsets[0]]):
        offsets = []  # "1st Tenor/2nd Tenor": only the conjunction delimits these names
    segments = [name[start:stop] for start, stop in pairwise([*offsets, None])] if offsets[1:] else [name]
    for segment in segments:
        for token in re.split(_CONJUNCTION, f"{segment} "):
            token = token.strip(" -–()")
            if names and _NUMBER.fullmatch(token) and get_voice_numbers(names[-1]):
                names.append(f"{_NUMBER.sub('', names[-1]).strip()} {token}")
            elif token:
                names.append(token)
    # Other names with a conjunction, such as "Rock & Roll" or "Voice, slow", do not list voices.
    is_list = offsets[1:] or all(get_voice_types(token) or _contains_word(_GROUP, token) for token in names)
    return names if 1 < len(names) <= _MAX_VOICE_NAMES and (is_list or "/" in name) else [name]


def make_names_unique(parts: Sequence[Guide]) -> list[Guide]:
    """Return `parts` with a number added to each name that is empty or duplicated."""
    if len(parts) == 1:
        return list(parts)
    name_counts = Counter(part.part.casefold() for part in parts)
    used_names = {name for name, count in name_counts.items() if count == 1 and name}
    renamed = []
    for position, part in enumerate(parts, 1):
        if part.part and name_counts[part.part.casefold()] == 1:
            renamed.append(part)
            continue
        base_name, number = (part.part, 1) if part.part else ("Part", position)
        while f"{base_name} {number}".casefold() in used_names:
            number += 1
        used_names.add(f"{base_name} {number}".casefold())
        renamed.append(replace(part, part=f"{base_name} {number}"))
    return renamed
