"""The phoneme inventory. Models are trained on its order, so entries may only be appended."""

UNKNOWN, REST, SINGING = 0, 1, 2
VOWELS = ("a", "e", "i", "o", "u", "ae", "ax", "er", "ih")
CONSONANTS = (
    *("m", "n", "ng", "l", "r", "w", "y"),
    *("b", "d", "g", "v", "dh", "z", "jh"),
    *("p", "t", "k", "f", "th", "s", "sh", "h", "ch", "ts", "cl"),
)
INVENTORY = ("?", "sil", "*", *VOWELS, *CONSONANTS)
"""Unknown; rest; singing with unknown phoneme; then the phonemes."""

INDEX = {name: index for index, name in enumerate(INVENTORY)}

_REST_SYMBOLS = dict.fromkeys(("pau", "br", "sp", "ap", "spn", "rest"), "sil")
_JAPANESE = {
    **{f"{consonant}y": f"{consonant} y" for consonant in "bdghkmnprt"},
    **{"kw": "k w", "gw": "g w", "j": "jh", "q": "cl"},
}
_ARPABET = {
    **{"aa": "a", "ah": "ax", "ao": "o", "eh": "e", "iy": "i", "uh": "u", "uw": "u"},
    **{"aw": "a u", "ay": "a ih", "ey": "e i", "ow": "o u", "oy": "o ih"},
    **{"hh": "h", "zh": "jh", "dx": "r"},
}
_PHONEMES_BY_SYMBOL = {name: name for name in INVENTORY} | _REST_SYMBOLS | _JAPANESE | _ARPABET


def parse_phoneme_symbol(symbol: str) -> tuple[str, ...] | None:
    """Return the inventory's phonemes for a Sinsy or ARPAbet `symbol`, or None if it is neither.

    Case is ignored, so Japanese `N` is `n`, and the devoiced `I` and `U` are plain vowels.
    """
    phonemes = _PHONEMES_BY_SYMBOL.get(symbol.lower().rstrip("012"))
    return tuple(phonemes.split()) if phonemes else None
