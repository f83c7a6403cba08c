import pytest
from hypothesis import given
from hypothesis import strategies as st

from unchoir.engine.errors import UnchoirError
from unchoir.engine.guides.g2p import words as words_module
from unchoir.engine.guides.g2p.languages import LANGUAGES
from unchoir.engine.guides.g2p.lyrics import pronounce_lyrics
from unchoir.engine.guides.guide import Lyric, Unit
from unchoir.engine.guides.phoneme_inventory import INVENTORY


def format_phonemes(words):
    return " ".join(INVENTORY[phoneme.id] for word in words for phoneme in word.phonemes)


def pronounce_text(text, language=None):
    return pronounce_lyrics([Lyric(None, None, text)], language)


CASES = {
    "en": {
        "Through the NIGHT!": "th r u dh ax n a ih t",
        "don’t": "d o u n t",
        "'cause": "k ax z",
        "'light'": "l a ih t",
        "shinin'": "sh a ih n ih n",
        "heav'nly": "h e v ax n l i",
        "walk'd": "w o k t",
        "moonbeam's": "m u n b i m z",
        "looove": "l ax v",
        "mmm": "m",
        "café": "k ax f e i",
        "hal-le-lu-jah": "h ae l ax l u y ax",
        "na-na-na": "n a n a n a",
        "21st": "t w e n t i f er s t",
        "1999": "n a ih n t i n n a ih n t i n a ih n",
        "1,000": "w ax n th a u z ax n d",
        "you & I": "y u ax n d a ih",
        "zorble": "z o r b ax l",
        "splake": "s p l e i k",
    },
    "ja": {
        "ぽっぽ": "p o cl p o",
        "きょうは": "k y o u w a",
        "はは": "h a h a",
        "ラーメン": "r a m e n",
        "ﾌｧｲﾄ": "f a i t o",
        "しゃ ちゅ ティ ウォ": "sh a ch u t i w o",
        "か\u3099": "g a",
        "kitto shinjiru": "k i cl t o sh i n jh i r u",
        "tōkyō tuki matcha": "t o k y o ts u k i m a cl ch a",
        "春（はる）が来《き》た": "h a r u g a k i t a",
        "あい made": "a i m e i d",
    },
    "es": {
        "Niño, que cielo": "n i n y o k e s y e l o",
        "guerra hoy llave gente": "g e r a o ih y a b e h e n t e",
    },
    "it": {"mio figlio": "m i o f i l y o", "che ciao gnocchi scena": "k e ch a o n y o k i sh e n a"},
    "la": {"in excelsis": "i n e k sh e l s i s", "gratia cæli agnus": "g r a ts i a ch e l i a n y u s"},
    "de": {"Stille Nacht": "sh t ih l ax n a h t", "Freude, weiß ich": "f r o ih d ax v a ih s ih sh"},
    "fr": {
        "C'est bien les filles": "s e b y ae l e f i y",
        "chanter un oiseau": "sh a t e ae w a z o",
        "Je ne veux plus, monde": "jh ax n ax v er p l ih m o d",
    },
    "pt": {"Coração, filho do sol": "k o r a s a u f i l y u d u s o w", "que chuva": "k i sh u v a"},
    "tr": {"Çamlıca akşam doğmadan": "ch a m l ax jh a a k sh a m d o m a d a n"},
    "ko": {
        "감사합니다": "k a m s a h a m n i d a",
        "꽃 꽃이 신라 좋다": "k o t k o ch i sh i l a ch o t a",
        "saranghae": "s a r a ng h e",
    },
    "zh": {
        "月亮代表我的心": "y y e l y a ng d a ih b y a u w o d ax sh i n",
        "tiānkōng shì": "t y e n k u ng sh ih",
        "ni3 hao3": "n i h a u",
    },
    "pl": {"ładna szkoła": "w a d n a sh k o w a"},
    "vi": {"chốn ấy": "ch o n a ih"},
    "phonemes": {"k a, N AY1!": "k a n a ih"},
    None: {
        "{HH AH0 L OW1}": "h ax l o u",
        "I read{r iy d} /k a/": "a ih r i d k a",
        "you / me / and/or": "y u m i ax n d o r",
        "{Oh my} love": "o u m a ih l ax v",
        "사랑 Привет baby": "s a r a ng p r i v e t b e i b i",
        "你好 baby": "n i h a u b e i b i",
        "αγάπη": "a g a p i",
        "حبيبي": "h a b i b i",
        "नमस्ते": "n a m a s t e",
    },
}


@pytest.mark.parametrize(("language", "text"), [(code, text) for code in CASES for text in CASES[code]])
def test_pronounce_lyrics_each_language_gives_expected_phonemes(language, text):
    assert format_phonemes(pronounce_text(text, language).words[0]) == CASES[language][text]


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Amazing grace, how sweet the sound", "English"),
        ("Row, row, row your boat", "English"),
        ("Ooh, la la la la", "English"),
        ("doo be doo ba da", "English"),
        ("sakura sakura yayoi no sora wa", "Japanese"),
        ("De la Sierra Morena, cielito lindo, vienen bajando", "Spanish"),
        ("Caro mio ben, credimi almen, senza di te languisce il cor", "Italian"),
        ("Ave verum corpus, natum de Maria virgine", "Latin"),
        ("Kyrie eleison", "Latin"),
        ("Stille Nacht, heilige Nacht, alles schläft", "German"),
        ("HH AH L OW W ER L D", "phonemes"),
        ("Au clair de la lune, mon ami Pierrot, prête-moi ta plume", "French"),
        ("Se essa rua fosse minha, eu mandava ladrilhar", "Portuguese"),
        ("Üsküdar'a gider iken aldı da bir yağmur", "Turkish"),
        ("아리랑 아리랑 아라리요", "Korean"),
        ("好一朵美丽的茉莉花", "Mandarin"),
        ("hao yi duo mei li de mo li hua", "Mandarin"),
        ("wo ai ni, ni ai wo", "Mandarin"),
        ("Wlazł kotek na płotek i mruga, ładna to piosenka", "another language"),
        ("Калинка, калинка моя", "another language"),
    ],
)
def test_pronounce_lyrics_without_language_detects_it(text, language):
    assert pronounce_text(text).language == language


@pytest.mark.parametrize("code", ["de", "DE", "de-AT", "de_DE", "German"])
def test_pronounce_lyrics_language_aliases_are_equivalent(code):
    assert pronounce_text("die", code).language == "German"


@pytest.mark.parametrize(
    ("text", "code"), [("kulta", "fi"), ("культа", "ru"), ("культа", "en"), ("культа", None), ("kulta", "?")]
)
def test_pronounce_lyrics_language_without_rules_transliterates_with_notice(text, code):
    result = pronounce_text(text, code)
    assert format_phonemes(result.words[0]) == "k u l t a"
    assert ["transliterated" in notice for notice in result.notices] == [True]
    assert not result.warnings


def test_pronounce_lyrics_joined_syllables_use_word_pronunciation():
    texts = ["a", "maz", "ing", "bless", "ed"]
    syllables = [
        Lyric(index, index + 1, text, Unit.SYLLABLE, is_joined=index in (0, 1, 3))
        for index, text in enumerate(texts)
    ]
    assert list(map(format_phonemes, pronounce_lyrics(syllables, "en").words)) == [
        "ax",
        "m e i",
        "z ih ng",
        "b l e s",
        "e d",
    ]


def test_pronounce_lyrics_kanji_with_extra_gives_phonemes():
    pytest.importorskip("pyopenjtalk")
    assert format_phonemes(pronounce_text("春が来た、山へ").words[0]) == "h a r u g a k i t a y a m a e"


def test_pronounce_lyrics_kanji_without_extra_marks_singing(monkeypatch):
    monkeypatch.setattr(words_module, "can_read_kanji", lambda: False)
    result = pronounce_text("春が来た")
    assert format_phonemes(result.words[0]) == "* g a * t a"
    assert "japanese extra" in result.warnings[0]


def test_pronounce_lyrics_invalid_phoneme_raises():
    with pytest.raises(UnchoirError, match="'xx' is not an ARPAbet or Sinsy phoneme"):
        pronounce_text("hello {hh xx l ow}")


@pytest.mark.parametrize(
    ("text", "language"), [("0K", "English"), ("さくら さくら K", "Japanese"), ("사랑해 너를 M", "Korean")]
)
def test_pronounce_lyrics_with_single_latin_letter_is_not_read_as_phonemes(text, language):
    pronunciation = pronounce_text(text)
    assert pronunciation.language == language
    assert len(pronunciation.words[0]) >= len(text.split())


@given(
    st.lists(st.text() | st.text("aeiouyhnst'-/ 019ñßーっんぁはカ"), max_size=4),
    st.sampled_from([None, "xx", *(language.name for language in LANGUAGES[:-1])]),
    st.booleans(),
)
def test_pronounce_lyrics_arbitrary_text_gives_nonempty_words(texts, language, is_joined):
    lyrics = [Lyric(None, None, text, Unit.SYLLABLE, is_joined) for text in texts]
    words = pronounce_lyrics(lyrics, language).words
    assert len(words) == len(lyrics)
    assert all(word.phonemes for lyric_words in words for word in lyric_words)
