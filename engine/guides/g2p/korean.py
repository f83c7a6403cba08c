"""Korean G2P: rules over the romanization of each Hangul block, with liaison and consonant assimilation."""

from anyascii import anyascii

from unchoir.engine.guides.g2p.phonemes import Phonemes
from unchoir.engine.guides.g2p.rules import G2pRules

HANGUL = "가-힣"

# A hyphen separates blocks. A final consonant before a vowel moves to the next syllable, and is not a coda.
_CODA = "(?=-[^aeiouyw]|$)"
_VELAR, _LABIAL, _CORONAL = "(?:gs?|kk?|lg)", "(?:bs?|l?p)", "(?:ch|ss?|[dtj])"
# fmt: off
_apply_rules = G2pRules(
    {
        "ng": "ng", "n(?=-l)": "l", "(?:(?<=l-)|(?<=n-))l|(?<=l-)n": "", "(?:(?<=m-)|(?<=ng-))l": "n",
        f"{_VELAR}(?=-[mn])": "ng", f"{_LABIAL}(?=-[mn])": "m", f"{_CORONAL}(?=-[mn])": "n",
        f"{_VELAR}{_CODA}": "k", f"{_LABIAL}{_CODA}": "p", f"{_CORONAL}{_CODA}": "t",
        f"nj{_CODA}": "n", f"lm{_CODA}": "m", f"l[bst]{_CODA}": "l", "ch|jj|^j": "ch", "h(?=-|$)": "",
        "l(?=h?-?[aeiouyw])": "r", "ss?(?=-?[iy])": "sh", "^g|(?<=h-)g": "k", "^d|(?<=h-)d": "t", "^b": "p",
        "ae": "e", "eo": "ax", "eu": "u", "oe": "w e", "ui": "i", "wo": "w ax",
    }
)
# fmt: on


def pronounce_korean(word: str) -> Phonemes:
    """Return the phonemes of `word`, in Hangul or in lower-case Revised Romanization."""
    return _apply_rules(word if word.isascii() else "-".join(map(anyascii, word)).lower())
