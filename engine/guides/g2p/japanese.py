"""Japanese G2P: kana and romaji by table, and kanji through the `japanese` extra."""

import re
from importlib.util import find_spec

from unchoir.engine.guides.g2p.phonemes import ANY_SYLLABLE, Phoneme, Phonemes, Word, parse_phonemes
from unchoir.engine.guides.phoneme_inventory import INDEX

KANA = "ぁ-ゖゝゞァ-ヺー"
KANJI = "㐀-䶿一-鿿々〆"

_KANA_ROWS = {
    **{"": "あいうえお", "k": "かきくけこ", "g": "がぎぐげご", "s": "さしすせそ", "z": "ざじずぜぞ"},
    **{"t": "たちつてと", "d": "だぢづでど", "n": "なにぬねの", "h": "はひふへほ", "b": "ばびぶべぼ"},
    **{"p": "ぱぴぷぺぽ", "m": "まみむめも", "r": "らりるれろ"},
}
_SYMBOLS = {
    **{
        kana: f"{consonant} {vowel}"
        for consonant, row in _KANA_ROWS.items()
        for kana, vowel in zip(row, "aiueo", strict=True)
    },
    **{"し": "sh i", "じ": "j i", "ち": "ch i", "つ": "ts u", "ぢ": "j i", "づ": "z u", "ふ": "f u"},
    **{"や": "y a", "ゆ": "y u", "よ": "y o", "わ": "w a", "ゐ": "i", "ゑ": "e", "を": "o", "ゔ": "v u"},
    **{"ぁ": "a", "ぃ": "i", "ぅ": "u", "ぇ": "e", "ぉ": "o", "ゃ": "y a", "ゅ": "y u", "ょ": "y o"},
    **{"ゎ": "w a", "ゕ": "k a", "ゖ": "k e", "っ": "cl"},
}
_SMALL_KANA = "ぁぃぅぇぉゃゅょゎ"
_MORA = re.compile(f"[ぁ-ゖァ-ヺ][{_SMALL_KANA}ァィゥェォャュョヮ]?ー*[っッ]?|.")
_TO_HIRAGANA = {code: code - 0x60 for code in range(ord("ァ"), ord("ヶ") + 1)}
_SYLLABIC_N = Phoneme(INDEX["n"], is_nucleus=True)

_ROMAJI_MORA = re.compile(
    r"(?P<onset>[kgnhbpmr]y|sh|ch|ts|[sztdj]y|[kgsztdnhbpmrywfjv])?(?P<vowel>[aiueo])"
    r"|(?P<nasal>n'?|m(?=[bpm]))|(?P<stop>[kgsztdhbpfj])(?=(?P=stop))|t(?=ch)"
)
_KUNREI = {
    **{"si": "sh", "ti": "ch", "tu": "ts", "hu": "f", "zi": "j", "wo": ""},
    **{"sy": "sh", "ty": "ch", "zy": "j", "jy": "j"},
}
_LONG_VOWELS = str.maketrans("āīūēōâîûêô", "aiueoaiueo")


def can_read_kanji() -> bool:
    """Return whether the `japanese` extra is installed."""
    return find_spec("pyopenjtalk") is not None


def pronounce_kana(text: str) -> list[Word]:
    """Return one word per mora of `text`, since a mora is sung on a note. A kanji is an unknown syllable."""
    moras = _MORA.findall(text)
    words = [Word(mora, _pronounce_mora(mora.translate(_TO_HIRAGANA))) for mora in moras]
    if len(moras) > 1 and moras[-1] == "は" and moras[-2] != "は":  # the particle
        words[-1] = Word("は", _pronounce_mora("わ"))
    return words


def pronounce_kanji(text: str) -> list[Word]:
    """Return the words of `text` as Open JTalk reads them."""
    import pyopenjtalk

    # Open JTalk refuses more than a few thousand characters at once.
    chunks = re.findall(".{1,500}", text)
    readings = [
        (word["string"], word["pron"]) for chunk in chunks for word in pyopenjtalk.run_frontend(chunk)
    ]
    words = []
    for spelling, reading in readings:
        moras = pronounce_kana(re.sub(f"[^{KANA}]", "", reading))
        words.append(Word(spelling, tuple(phoneme for mora in moras for phoneme in mora.phonemes)))
    return words


def _pronounce_mora(mora: str) -> Phonemes:
    """Return the phonemes of `mora`. A lone length mark has none: it extends the previous vowel."""
    if len(mora) > 1 and mora[-1] == "っ":
        return _pronounce_mora(mora[:-1]) + _pronounce_mora("っ")
    kana = mora.rstrip("ー")
    if not kana:
        return ()
    if kana[0] == "ん":
        return (_SYLLABIC_N,)
    if kana[0] not in _SYMBOLS:
        return (ANY_SYLLABLE,)
    *onset, vowel = _SYMBOLS[kana[0]].split()
    if len(kana) == 2:
        *glide, small_vowel = _SYMBOLS[kana[1]].split()
        if not glide and small_vowel != vowel and kana[0] in "いうくぐ":
            glide = ["y" if vowel == "i" else "w"]
        if onset not in (["sh"], ["ch"], ["j"]):
            onset += glide
        vowel = small_vowel
    return parse_phonemes([*onset, vowel])


def pronounce_romaji(word: str) -> Phonemes:
    """Return the phonemes of `word` in Hepburn or Kunrei spelling, or an empty tuple if it is neither."""
    word = word.translate(_LONG_VOWELS)
    moras = list(_ROMAJI_MORA.finditer(word))
    if sum(len(mora[0]) for mora in moras) != len(word):
        return ()
    phonemes: list[Phoneme] = []
    for mora in moras:
        if mora["vowel"]:
            onset = mora["onset"] or ""
            phonemes += parse_phonemes(
                [*_KUNREI.get(mora[0], _KUNREI.get(onset, onset)).split(), mora["vowel"]]
            )
        else:
            phonemes += [_SYLLABIC_N] if mora["nasal"] else parse_phonemes(["cl"])
    return tuple(phonemes)
