"""The languages that have spelling rules, and language identification from words in Latin script."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from unchoir.engine.guides.g2p import european
from unchoir.engine.guides.g2p.english import look_up_word, pronounce_english
from unchoir.engine.guides.g2p.japanese import pronounce_romaji
from unchoir.engine.guides.g2p.korean import pronounce_korean
from unchoir.engine.guides.g2p.mandarin import is_pinyin, pronounce_mandarin
from unchoir.engine.guides.g2p.phonemes import Phonemes, parse_phonemes
from unchoir.engine.guides.g2p.rules import strip_accents
from unchoir.engine.guides.g2p.transliteration import pronounce_transliterated
from unchoir.engine.guides.phoneme_inventory import CONSONANTS, parse_phoneme_symbol


class Language(NamedTuple):
    name: str
    codes: str
    pronounce: Callable[[str], Phonemes]
    """Converts a lower-case word. Returns an empty tuple if it cannot."""
    common_words: str = ""
    """Without accents."""
    distinctive_letters: str = ""
    """A word with one of these counts as a common word."""


ENGLISH = Language(
    "English",
    "en eng",
    pronounce_english,
    "the and you i to a of it in me my is that your on we be for all love with are don't i'm it's so no "
    "oh this what when will can by not was have he she his her they our now but like know come go o do",
)
JAPANESE = Language(
    "Japanese",
    "ja jp jpn romaji",
    lambda word: pronounce_romaji(word) or pronounce_english(word),
    "no wa ga wo ni de to mo o e ka yo ne na kara made kimi boku anata watashi kono sono nai ai sora yume",
)
SPANISH = Language(
    "Spanish",
    "es spa",
    european.SPANISH_RULES,
    "el la los las de del que y en un una no me te se mi tu yo es por con para como mas pero si al lo su "
    "a amor corazon vida quiero cuando todo sin esta soy noche dios nino senor ay porque eres cielo muy",
)
ITALIAN = Language(
    "Italian",
    "it ita",
    european.ITALIAN_RULES,
    "il la le lo gli di del della che e in un una non mi ti si me te tu io per con come piu ma se al nel "
    "a o amore amor cuore cor vita mio mia sono sei quando tutto senza notte ci da ho bella sempre ben caro",
)
LATIN = Language(
    "Latin",
    "la lat",
    european.LATIN_RULES,
    "et in est non ad cum qui quae quod de ex pro per te tu me o nobis nos deo dei deus domine dominus "
    "domini gloria sanctus sancta ave maria amen alleluia kyrie eleison christe agnus miserere excelsis "
    "mundi pacem dona verum corpus mater jesu tuum tua mea meum requiem benedictus magnificat ut sunt",
)
GERMAN = Language(
    "German",
    "de deu ger deutsch",
    european.GERMAN_RULES,
    "der die das und ich du ist nicht ein eine zu in im den dem mit mein meine dein mich dich mir dir wir "
    "sie es auf von so wie was sich nur auch wenn nacht herz liebe gott uns o aus fur doch noch sein alles",
)
FRENCH = Language(
    "French",
    "fr fra fre francais",
    european.FRENCH_RULES,
    "je tu il elle on ne le la les de des du un une et est pas que qui dans pour mon ma mes moi toi nous "
    "vous c'est j'ai a au en me te se ce sur avec plus tout sans mais comme quand amour coeur vie rien suis",
    "êœîû",
)
PORTUGUESE = Language(
    "Portuguese",
    "pt por portugues",
    european.PORTUGUESE_RULES,
    "eu nao voce meu minha com um uma da do em mais de que e o a os as no na me te se por para pra sem amor "
    "vida tudo quando ela ele seu sua teu sou vou vai tem foi so mas bem quem como noite deus saudade",
    "ãõ",
)
TURKISH = Language(
    "Turkish",
    "tr tur turkce",
    european.TURKISH_RULES,
    "bir bu ve ben sen beni seni bana sana benim senin ne de da mi o gibi icin ama her cok yok var gel yar "
    "ask gece gun yine hic kadar degil olmaz ile ki",
    "ğış",
)
KOREAN = Language("Korean", "ko kor kr", pronounce_korean)
MANDARIN = Language(
    "Mandarin",
    "zh zho chi cmn cn chinese pinyin",
    pronounce_mandarin,
    "wo ni ta de shi bu yi zai you le ai xin ren zhe na ge men hao xiang yao hui dao tian qing mei zhi shen "
    "lai qu kan shuo duo ye jiu hua feng yue liang women shenme meiyou yige",
    "ǎěǐǒǔ",
)
PHONEMES = Language("phonemes", "arpabet sinsy", lambda symbol: parse_phonemes([symbol]))
UNKNOWN_LANGUAGE = Language("another language", "other", pronounce_transliterated)

_EUROPEAN_LANGUAGES = (LATIN, SPANISH, ITALIAN, FRENCH, PORTUGUESE, GERMAN, TURKISH)
LANGUAGES = (ENGLISH, *_EUROPEAN_LANGUAGES, JAPANESE, KOREAN, MANDARIN, UNKNOWN_LANGUAGE, PHONEMES)
_MIN_COMMON_WORD_FRACTION = 0.15
_MIN_VOTING_WORD_COUNT, _MIN_VOTE_RATIO = 3, 0.6


def get_language(code: str) -> Language:
    """Return the language for `code`, such as `en`, `en-GB` or `English`, or else `UNKNOWN_LANGUAGE`."""
    code = strip_accents(code).strip().lower().replace("_", "-").partition("-")[0]
    matches = (language for language in LANGUAGES if code in (language.name.lower(), *language.codes.split()))
    return next(matches, UNKNOWN_LANGUAGE)


def guess_language_by_lines(lines: Sequence[Sequence[str]]) -> Language:
    """Return the language of all words in `lines` or, if that is English or unknown, of most lines.

    Credits in another language would otherwise change the result.
    """
    words = [word for line in lines for word in line]
    if (language := guess_language(words)) not in (ENGLISH, UNKNOWN_LANGUAGE):
        return language
    votes = Counter(guess_language(line) for line in lines if len(line) >= _MIN_VOTING_WORD_COUNT)
    del votes[UNKNOWN_LANGUAGE]
    majority = (candidate for candidate, count in votes.items() if count >= _MIN_VOTE_RATIO * len(lines))
    return next(majority, language)


def guess_language(words: Sequence[str]) -> Language:
    """Return the language of `words`, which are in lower-case Latin letters."""
    word_counts = Counter(words)

    def compute_fraction(predicate: Callable[[str], object]) -> float:
        return sum(bool(predicate(word)) for word in words) / max(len(words), 1)

    def score_language(language: Language) -> float:
        common_words, letters = set(language.common_words.split()), set(language.distinctive_letters)
        matches = [word for word in word_counts if strip_accents(word) in common_words or letters & set(word)]
        if len(matches) < 2:  # "la la la" identifies no language
            return 0.0
        return sum(word_counts[word] for word in matches) / len(words)

    if (
        compute_fraction(parse_phoneme_symbol) > 0.95
        and compute_fraction(lambda word: word in CONSONANTS) > 0.2
    ):
        return PHONEMES
    dictionary_fraction = compute_fraction(look_up_word)
    candidates = list(_EUROPEAN_LANGUAGES)
    if compute_fraction(is_pinyin) >= 0.9:
        candidates.append(MANDARIN)
    best_non_english = max(candidates, key=score_language)
    best_score = score_language(best_non_english)
    is_mandarin = best_non_english is MANDARIN and best_score > score_language(JAPANESE)
    if compute_fraction(pronounce_romaji) >= 0.9 and dictionary_fraction < 1 and not is_mandarin:
        return JAPANESE
    # The dictionary contains many foreign names and particles, so membership has a low weight.
    if best_score > max(score_language(ENGLISH) + 0.1 * dictionary_fraction, _MIN_COMMON_WORD_FRACTION):
        return best_non_english
    return ENGLISH if dictionary_fraction + score_language(ENGLISH) >= 0.7 or not words else UNKNOWN_LANGUAGE
