"""Times reading a guide for a song and for an hour, in each family of formats.

python benchmarks/guides.py
"""

import tempfile
import time
from pathlib import Path

from unchoir.engine.guides.guide import Lyric, Note, Unit
from unchoir.engine.guides.reader import read_parts
from unchoir.engine.guides.writer import write_guide

WORDS_PER_SECOND, PHONEMES_PER_WORD, RUN_COUNT = 2, 4, 3


def build_score(words: list[Lyric]) -> bytes:
    """Return a four-part MusicXML score with one quarter note for each of `words`."""
    notes = [
        "<note><pitch><step>C</step><octave>4</octave></pitch><duration>1</duration><voice>1</voice>"
        f"<type>quarter</type><lyric><syllabic>single</syllabic><text>{word.text}</text></lyric></note>\n"
        for word in words
    ]
    measures = "".join(
        f"<measure>{''.join(notes[index : index + 4])}</measure>" for index in range(0, len(notes), 4)
    )
    parts = "".join(f'<part id="{name}">{measures}</part>' for name in "SATB")
    return f"<score-partwise>{parts}</score-partwise>".encode()


def build_guides(duration_seconds: int) -> dict[str, bytes]:
    """Return the contents of a guide of `duration_seconds` in each format, by file name."""
    step = 1 / WORDS_PER_SECOND
    starts = [index * step for index in range(duration_seconds * WORDS_PER_SECOND)]
    words = [
        Lyric(start, start + step, f"word{index % 500}", Unit.WORD) for index, start in enumerate(starts)
    ]
    step /= PHONEMES_PER_WORD
    phonemes = [
        Lyric(index * step, (index + 1) * step, "kamo"[index % 4], Unit.PHONEME)
        for index in range(len(words) * PHONEMES_PER_WORD)
    ]
    notes = [Note(start, start + 0.4, 60) for start in starts]
    return {
        "words.txt": write_guide(".txt", lyrics=words),
        "words.lrc": write_guide(".lrc", lyrics=words),
        "phonemes.lab": write_guide(".lab", phonemes=phonemes),
        "both.TextGrid": write_guide(".TextGrid", lyrics=words, phonemes=phonemes),
        "melody.mid": write_guide(".mid", lyrics=words, notes=notes),
        "choir.musicxml": build_score(words),
    }


def measure_read_ms(path: Path) -> float:
    """Return the CPU time, in milliseconds, to read the guide at `path`."""
    start_time = time.process_time()
    read_parts(path)
    return 1000 * (time.process_time() - start_time)


def main() -> None:
    """Print the best time for each format and duration."""
    with tempfile.TemporaryDirectory() as directory:
        for duration_seconds in (240, 3600):
            for name, data in build_guides(duration_seconds).items():
                path = Path(directory, name)
                path.write_bytes(data)
                best_ms = min(measure_read_ms(path) for _ in range(RUN_COUNT))
                minutes, size_kb = duration_seconds // 60, len(data) / 1000
                print(f"{minutes:3} min  {name:15} {size_kb:7.0f} kB {best_ms:6.0f} ms of CPU")


if __name__ == "__main__":
    main()
