"""Recognises studio notes and default names in DAW markers. Never applied to a lyric file.

A lyric classified as a note can mute the lead, so a marker is a note only if all of its words are studio
terms, one of them is never sung, or it is a command: "fix pitch on love".
"""

import re
import unicodedata


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_UNAMBIGUOUS_TERMS = _split_words("""
    autotune melodyne retake rerecord overdub crossfade xfade deess deesser plosive plosives sibilance
    sibilant bpm eq fx sfx bgv bgvs bv bvs adlib adlibs lufs fixme retune pitchy
""")
_HEADINGS = _split_words("""
    intro introduction outro chorus prechorus postchorus preverse prerefrain instrumental interlude coda
    reprise marker region untitled estribillo estrofa strophe ritornello strofa zwischenspiel vorspiel
    イントロ アウトロ サビ 大サビ 落ちサビ ラスサビ aメロ bメロ cメロ dメロ
""")
_STRONG_TERMS = _HEADINGS | _split_words("""
    verse bridge refrain hook solo middle couplet fix check redo tune tuning comp edit punch mute trim
    pitch timing intonation flat sharp note notes clipping glitch reverb harmonies vocal vocals vox
""")
"""Terms that need only a qualifier to form a note: "fix this" is a note, while "take off" may be sung."""
_STUDIO_TERMS = _STRONG_TERMS | _split_words("""
    break breakdown drop build buildup tag vamp turnaround ending end start section part stanza theme motif
    transition pont coro verso puente ponte vers cut fade double replace remove add nudge align breath
    breaths noise click clicks pop pops clip bleed hum level volume gain delay harmony lead backing take
    repeat bar bars measure cue loop accent hit tempo key change modulation count entry guitar piano drums
""")
_QUALIFIERS = _split_words("""
    pre post final last first second third main alt half bad good best wrong too slightly bit late early
    loud quiet here this these needs need in out up off and of eight bass sax synth organ all x
""")
_ORDINAL = re.compile(r"[a-z]?\d+(?:[a-z]|st|nd|rd|th|番)?|[b-h]|i{2,3}|iv|vi{0,3}")
_FUNCTION_WORDS = _split_words("the a is was on at to for word line phrase high low")
_COMMANDS = _split_words("fix check redo tune comp edit")
_NUMBER_WORDS = _split_words("one two three four five six i a")
_NUMBERED_SECTIONS = _split_words("verse chorus stanza section part bridge refrain couplet")
_DEFAULT_NAME = re.compile(
    r"(?:unnamed|section|skip|marker|mark|range|region|cue|cd|xrun|scene|locator|location)[ _#]?\d+"
    r"|(?:v|vs|c|ch|pc)\d+|unnamed|xrun|=(?:start|end)|[a-h]\d",
    re.IGNORECASE,
)


def is_studio_note(text: str) -> bool:
    """Return whether the marker `text` is a studio note, a comment or a name that the DAW generated."""
    tokens = _tokenize(text)
    if not tokens or text[0] in "/{":
        return False
    is_default_name = len(text) > 1 and _DEFAULT_NAME.fullmatch(text)
    if text[0] == "#" or is_default_name or _UNAMBIGUOUS_TERMS.intersection(tokens):
        return True
    return tokens[0] in _HEADINGS if len(tokens) == 1 else _has_only_studio_terms(tokens)


def is_studio_term(text: str) -> bool:
    """Return whether `text` is one word that is a note or a rehearsal letter unless it is part of a line."""
    return text.casefold().strip(":()-* ") in _STUDIO_TERMS or (len(text) == 1 and text in "ABCDEFG")


def _tokenize(text: str) -> list[str]:
    joined = re.sub(r"\b(de|re|ad|auto)-(?=\w)", r"\1", unicodedata.normalize("NFKC", text).casefold())
    return re.findall(r"[^\W_]+(?:['’][^\W_]+)*", joined)


def _has_only_studio_terms(tokens: list[str]) -> bool:
    terms, strong_terms = _STUDIO_TERMS.intersection(tokens), _STRONG_TERMS.intersection(tokens)
    if tokens[0] in _COMMANDS and len(strong_terms) > 1:
        return True
    numbers = {word for word in tokens if _ORDINAL.fullmatch(word)}
    if tokens[0] in _NUMBERED_SECTIONS:
        numbers |= _NUMBER_WORDS.intersection(tokens[1:2])
    allowed = _QUALIFIERS | _FUNCTION_WORDS if len(strong_terms) > 1 else _QUALIFIERS
    if not allowed.issuperset(set(tokens) - terms - numbers):
        return False
    return len(terms) > 1 or bool(strong_terms) or bool(terms and numbers)
