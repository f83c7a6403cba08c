"""Lyrics with their phonemes, clipped to the recording or grouped into lines."""

from collections.abc import Container, Sequence
from itertools import pairwise
from typing import NamedTuple

from unchoir.engine.guides.g2p.phonemes import ANY_SYLLABLE, Phoneme, Word
from unchoir.engine.guides.guide import Lyric, Unit, WordPosition, compute_latest_ends

_START_TOLERANCE_SECONDS = 0.3
_LINE_BREAK_SECONDS = 0.2
_MAX_WORDS_PER_LINE = 40


class Phrase(NamedTuple):
    """A lyric with its phonemes. Unless `has_end` is true, `end` is only an upper bound."""

    text: str
    words: Sequence[Word]
    unit: Unit = Unit.LINE
    is_joined: bool = False
    ends_line: bool = True
    start: float = 0.0
    end: float = 0.0
    has_end: bool = False
    positions: Sequence[WordPosition] = ()
    """The position of each of `words` in the guide."""

    @property
    def phonemes(self) -> list[Phoneme]:
        return [phoneme for word in self.words for phoneme in word.phonemes]

    @property
    def syllable_count(self) -> int:
        return max(1, sum(phoneme.is_nucleus for phoneme in self.phonemes))

    def remove_phonemes(self) -> Phrase:
        """Return a copy whose words are replaced by one unknown syllable."""
        return self._replace(words=[Word(self.text, (ANY_SYLLABLE,))])


def has_only_line_starts(phrases: Sequence[Phrase]) -> bool:
    """Return whether most `phrases` are lines with no end time, as in ordinary LRC."""
    return 2 * sum(phrase.unit == Unit.LINE and not phrase.has_end for phrase in phrases) > len(phrases)


def build_timed_phrases(
    lyrics: Sequence[Lyric],
    words: Sequence[Sequence[Word]],
    duration: float,
    excluded_indices: Container[int] = (),
) -> list[Phrase]:
    """Return non-overlapping phrases for the `lyrics` and their `words` within `duration` seconds.

    The lyrics at `excluded_indices` are treated as absent.
    """
    phrases: list[Phrase] = []
    indices = [index for index in range(len(lyrics)) if index not in excluded_indices]
    for index, latest_end in zip(
        indices, compute_latest_ends([lyrics[index] for index in indices]), strict=True
    ):
        lyric, lyric_words = lyrics[index], words[index]
        start, end = lyric.start or 0.0, duration if latest_end is None else latest_end
        has_end = lyric.end is not None
        ends_line = lyric.ends_line or lyric.unit == Unit.LINE
        if start >= duration or end <= 0:
            continue
        if lyric_words:
            positions = [WordPosition(index, word_index) for word_index in range(len(lyric_words))]
            phrase = Phrase(
                lyric.text,
                lyric_words,
                lyric.unit,
                lyric.is_joined,
                ends_line,
                max(start, 0),
                end,
                has_end,
                positions,
            )
            # It is unknown which words of a line precede the recording's start.
            is_truncated = start < -_START_TOLERANCE_SECONDS and lyric.unit != Unit.PHONEME
            phrases.append(phrase.remove_phonemes() if is_truncated else phrase)
        elif phrases and lyric.unit != Unit.LINE and _is_extender(lyric.text):
            phrases[-1] = phrases[-1]._replace(end=end, has_end=has_end, ends_line=ends_line)
    clipped = [left._replace(end=min(left.end, right.start)) for left, right in pairwise(phrases)]
    return clipped + phrases[-1:]


def _is_extender(text: str) -> bool:
    """Return whether `text`, which has no words, sustains a syllable and is not a backing vocal."""
    return not any(map(str.isalnum, text.replace("ー", "")))


def build_untimed_lines(lyrics: Sequence[Lyric], words: Sequence[Sequence[Word]]) -> list[Phrase]:
    """Group the `words` of `lyrics` into lines. Times are used only to find line breaks."""
    lines: list[dict[WordPosition, Word]] = [{}]
    for index, (lyric, following) in enumerate(pairwise([*lyrics, lyrics[-1]])):
        pause = (following.start or 0.0) - lyric.end if lyric.end else 0.0
        for word_index, word in enumerate(words[index]):
            if len(lines[-1]) == _MAX_WORDS_PER_LINE:
                lines.append({})
            lines[-1][WordPosition(index, word_index)] = word
        if lyric.unit == Unit.LINE or lyric.ends_line or pause > _LINE_BREAK_SECONDS:
            lines.append({})

    def make_phrase(line: dict[WordPosition, Word]) -> Phrase:
        lyric_index = min(line).lyric_index
        is_whole_lyric = lyric_index == max(line).lyric_index and len(line) == len(words[lyric_index])
        text = lyrics[lyric_index].text if is_whole_lyric else " ".join(word.text for word in line.values())
        return Phrase(text, list(line.values()), positions=list(line))

    return [make_phrase(line) for line in lines if line]
