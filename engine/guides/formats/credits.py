"""Recognises credits, metadata and the boilerplate that lyrics sites add to copied text."""

import re
from collections.abc import Sequence
from itertools import pairwise

_FIELD = (
    r"title|artists?|album|authors?|composers?|lyrics?|lyricist|music|words|text|tune|arranger|arrangement"
    r"|producers?|(?:song)?writer(?:s|\(s\))?|publisher|source|translation|translator|vocals?|mix(?:ing)?"
    r"|mastering|meter|capo|key|tempo|tuning|note|todo|op|sp|isrc"
    r"|paroles|musique|musik|melodie|letra|m[uú]sica|testo|слова|музыка|автор|исполнитель"
    r"|작사|작곡|편곡|노래|가수|제목|[词詞曲歌唄鼓]|[词詞]曲|歌手|歌名|歌曲|歌[词詞]|[专專][辑輯]"
    r"|\w{0,4}(?:作[词詞曲]|[编編][曲写寫辑輯]|[制製]作|混音|[缩縮]混|母[带帶]|[录錄]音|[监監][制製]"
    r"|和[声聲音]|[演原翻]唱"
    r"|出品|[发發]行|[策企][划劃]|[统統][筹籌]|吉他|[贝貝]斯|[键鍵][盘盤]"
    r"|[钢鋼]琴|弦[乐樂]|提琴|[后後]期|封面|翻[译譯])[\w/& ]{0,24}"
)
_AUTHOR_ROLE = (
    r"lyrics|music|words|text|tune|written|composed|arranged|produced|performed|translated|mixed|mastered"
)
_AUTHOR_ROLES = rf"(?:{_AUTHOR_ROLE})(?:(?: and | & |, |/)(?:{_AUTHOR_ROLE}))?"
_EDITOR_ROLE = r"synced|sync|subtitles|subtitled|subs|captions|captioned|captioning|transcribed|lrc"
_METADATA = re.compile(
    rf"[(（]?(?:(?:{_FIELD})(?:(?: ?[/&、,] ?| and | et | und | y )(?:{_FIELD}))? ?[:：]"
    rf"|{_AUTHOR_ROLES} by ?[:：]|(?:{_EDITOR_ROLE})(?: (?:and|&) \w+)? by\b(?! (?:the|an?|my|your|our)\b)"
    r"|[©℗]|copyright:? (?:©|\(c\)|\d{4})|\(c\) \d{4}|all rights reserved\W*$|ccli (?:song|licen[sc]e)"
    r"|capo (?:on |fret )?\d|https?://|www\.|//|[纯純]音[乐樂][,，])",
    re.IGNORECASE,
)
_BYLINE = re.compile(
    rf"\(?{_AUTHOR_ROLES} by (?!(?:the|an?|my|your|our|his|her|you|me)\b)(.+)", re.IGNORECASE
)
_NAME_CONNECTORS = frozenset(("and", "de", "del", "di", "da", "la", "le", "van", "von", "der", "feat", "arr"))
_SITE_LINE = re.compile(
    r"\d+ Contributors?(?:[A-Z ].*)?|You might also like"
    r"|Get tickets as low as .{1,12}|[\d.]*K?Embed"
    r"|Submit Corrections|Thanks to .{1,200} for (?:adding|correcting) these lyrics\.?|.{1,200} lyrics © .*"
    r"|\W*This Lyrics is NOT for Commercial use\W*"
    r"|Lyrics (?:powered|provided|licensed) .*|.*(?:…|\.\.\.) ?Read More"
)
_SITE_TITLE = re.compile(r".{1,200} Lyrics|\".{1,200}\" lyrics")
_SITE_PREFIX = re.compile(
    r"^(?:\d+ Contributors?.*? Lyrics"
    r"|(?:See .{1,80} LiveGet tickets as low as \$\d+)?You might also like)(?=[A-Z\[(])"
)
_SITE_SUFFIX = re.compile(r"(?<=\S)(?:You might also like)?(?:\d{1,4}(?:\.\dK)?)?Embed$")
_MAX_SITE_HEADER_LINES = 40


def is_metadata(text: str) -> bool:
    """Return whether `text` is a `field: value` credit, a copyright line, a URL or a comment."""
    return _METADATA.match(text) is not None


def count_byline_names(text: str) -> int:
    """Return the number of name words if `text` is like "Words by Ann Lee", and otherwise 0."""
    byline = _BYLINE.match(text)
    words = re.findall(r"[^\W\d_]+", byline[1]) if byline else []
    names = [word for word in words if word not in _NAME_CONNECTORS]
    return 0 if any(word.islower() for word in names) else len(names)


def strip_site_boilerplate(texts: Sequence[str]) -> list[str]:
    """Return `texts` with a lyrics site's own lines emptied, and its text cut from the lines it adjoins."""
    stripped = [_SITE_PREFIX.sub("", text) for text in texts]
    indices = [index for index, text in enumerate(texts) if text]
    if not indices:
        return stripped
    first_line = texts[indices[0]]
    if _SITE_LINE.fullmatch(first_line) and first_line.endswith(("Contributor", "Contributors")):
        # The list of translations lies between the contributor count and the title.
        header = indices[:_MAX_SITE_HEADER_LINES]
        title_index = next((index for index in header if _SITE_TITLE.fullmatch(texts[index])), -1)
        stripped[: title_index + 1] = [""] * (title_index + 1)
    elif _SITE_TITLE.fullmatch(stripped[indices[0]]):
        stripped[indices[0]] = ""
    for index, next_index in pairwise(indices):
        if texts[next_index].startswith("Get tickets as low as") and texts[index].endswith(" Live"):
            stripped[index] = ""
    stripped = ["" if _SITE_LINE.fullmatch(text) else text for text in stripped]
    if texts[indices[-1]] == "Embed" and len(indices) > 1 and texts[indices[-2]].isdigit():
        stripped[indices[-2]] = ""
    stripped[indices[-1]] = _SITE_SUFFIX.sub("", stripped[indices[-1]])
    return stripped
