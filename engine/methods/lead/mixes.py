"""The practice mixes and the karaoke track of a `lead` job."""

import zlib
from collections.abc import Sequence
from itertools import product

from unchoir.engine.filesystem import sanitize_file_name
from unchoir.engine.guides.parts import parse_target
from unchoir.engine.jobs.request import Request
from unchoir.engine.methods.base import Mix

_BACKGROUND_GAIN = 0.3
"""About -10 dB."""
_PRACTICE_GAINS = {
    "louder": (1, _BACKGROUND_GAIN, _BACKGROUND_GAIN),
    "alone": (1, 0, _BACKGROUND_GAIN),
    "without": (0, 1, 1),
    "panned": (1, 0, 0),
}
"""The gains of the part, of the other voices and of the accompaniment. For `panned`, of the left side."""
_MAX_PIECE_BYTES, _MAX_PART_BYTES = 160, 48
"""With the longest suffix, these keep a name under the 255 bytes that file systems allow."""
_MAX_NAME_LENGTH = 80
"""In characters. A path also has the piece's name as a directory, and Windows limits it to 260."""


def get_karaoke_name(request: Request) -> str:
    """Return the file name, without an extension, of the karaoke audio and lyrics of `request`."""
    return f"{_shorten_name(request.input.stem, _MAX_PIECE_BYTES)} (karaoke)"


def build_mixes(
    request: Request, stem_names: Sequence[str], voice_names: Sequence[str], score_part: str = ""
) -> list[Mix]:
    """Return the mixes that `request` asks for, of `stem_names`, which begin with `voice_names`.

    `score_part` is the score's name for a single lead, which `--part` may have selected by number.
    """
    piece, speed = request.input.stem, request.practice_speed
    has_single_lead = list(voice_names) == ["lead", "backing"]

    def get_gains(kind: str, part_index: int) -> list[float]:
        part_gain, voice_gain, accompaniment_gain = _PRACTICE_GAINS[kind]
        gains = [voice_gain] * len(voice_names) + [accompaniment_gain] * (len(stem_names) - len(voice_names))
        gains[part_index] = part_gain
        return gains

    mixes = []
    for index, part in enumerate(voice_names if request.practice else []):
        name, gains = f"practice-{part}", get_gains("louder", index)
        mixes.append(Mix(name, sanitize_file_name(name), f"{piece} - {name}", part, gains, speed=speed))
    # A single `--part` gives its name to the lead, so that the mixes of several runs can be sent together.
    parts = (
        [parse_target(request.part) or score_part or request.part]
        if request.part and has_single_lead
        else voice_names
    )
    for (index, part), kind in product(enumerate(parts), _get_practice_kinds(request)):
        suffix = f"({kind})" if speed == 1 else f"({kind}, {speed:.3g}x)"
        name = f"{piece} - {part} {suffix}"
        file_name = (
            f"{_shorten_name(piece, _MAX_PIECE_BYTES)} - {_shorten_name(part, _MAX_PART_BYTES)} {suffix}"
        )
        right_gains = get_gains("without", index) if kind == "panned" else None
        mixes.append(Mix(name, file_name, name, part, get_gains(kind, index), right_gains, speed))
    if request.karaoke:
        name = get_karaoke_name(request)
        mixes.append(Mix(name, name, f"{piece} (karaoke)", "karaoke", get_gains("without", 0)))
    return mixes


def _get_practice_kinds(request: Request) -> list[str]:
    """Return the distinct values of `--practice-mix`. `--practice-speed` alone implies `louder`."""
    is_implied = request.practice_speed != 1 and not request.practice
    return list(dict.fromkeys(request.practice_mix)) or (["louder"] if is_implied else [])


def _shorten_name(name: str, max_bytes: int) -> str:
    """Return `name` as a file name of up to `max_bytes`. A checksum replaces the middle of a longer one."""
    safe_name = short_name = sanitize_file_name(name, len(name))
    end_length = _MAX_NAME_LENGTH // 2
    while len(short_name) > _MAX_NAME_LENGTH or len(short_name.encode()) > max_bytes:
        end_length -= 1
        checksum = zlib.crc32(safe_name.encode()) & 0xFFFF
        short_name = f"{safe_name[:end_length]}~{checksum:04x}~{safe_name[-end_length:]}"
    return short_name
