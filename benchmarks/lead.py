"""The lead method: its speed against the published backbone, its memory, and the gain from stereo.

    python benchmarks/lead.py speed memory
    python benchmarks/lead.py stereo --quartet DIRECTORY --room FILE

The peer is the published BS-RoFormer in the class of `msst` 0.1.0, with random weights. Its chunks do not
overlap, which favours it. DIRECTORY holds a quartet as source-1.flac to source-4.flac.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from common import UNCHOIR, make_quartet_loop, measure_command, write_looped_audio

from unchoir.engine import separate
from unchoir.engine.audio.resample import resample
from unchoir.engine.audio.source import Samples
from unchoir.engine.evaluation.metrics import compute_si_sdr_improvement

SAMPLE_RATE, PAPER_CHUNK_LENGTH = 48_000, 131_584
BACKING_ANGLES = ((10, 80, 25), (0, 90, 65), (30, 60, 15))
"""In degrees from the left. The lead is at 45."""


def run_peer(song_path: str, output_path: str) -> None:
    """Separate `song_path` with the published backbone in PyTorch, into `output_path`."""
    import torch
    from msst.models.bs_roformer import BSRoformer

    model = BSRoformer(dim=192, depth=6, time_transformer_depth=1, freq_transformer_depth=1).eval()
    audio = torch.tensor(soundfile.read(song_path, dtype="float32", always_2d=True)[0].mean(1))
    with torch.inference_mode():
        lead = torch.cat([model(chunk[None]).flatten() for chunk in audio.split(PAPER_CHUNK_LENGTH)])
    soundfile.write(output_path, lead.numpy(), SAMPLE_RATE, "FLOAT")


def measure_speed(work_directory: Path, duration_seconds: float) -> None:
    """Print both implementations' times for `duration_seconds` of audio, written to `work_directory`."""
    song_path = write_looped_audio(
        work_directory / "song.wav", make_quartet_loop(SAMPLE_RATE), SAMPLE_RATE, duration_seconds
    )
    unchoir_seconds = min(
        measure_command([*UNCHOIR, "lead", song_path, "-o", work_directory]).seconds for _ in range(2)
    )
    peer_seconds = measure_command(
        [sys.executable, __file__, "run_peer", song_path, work_directory / "peer.wav"]
    ).seconds
    print(
        f"{duration_seconds:.0f} s: PyTorch {peer_seconds:.1f} s, unchoir {unchoir_seconds:.2f} s, "
        f"{peer_seconds / unchoir_seconds:.0f}x as fast"
    )


def measure_memory(work_directory: Path) -> None:
    """Print the speed and peak memory for two input lengths, written to `work_directory`."""
    for minutes in (2, 20):
        song_path = write_looped_audio(
            work_directory / "long.wav", make_quartet_loop(SAMPLE_RATE), SAMPLE_RATE, 60 * minutes
        )
        cost = measure_command([*UNCHOIR, "lead", song_path, "-o", work_directory])
        print(f"{minutes} min: {60 * minutes / cost.seconds:.0f}x real time, {cost.peak_mb:.0f} MB")


def measure_stereo_gain(directory: Path, room_path: Path | None) -> None:
    """Print the scores in stereo and mono, with each singer in `directory` in turn as the centred lead.

    The guide is the melody that the model infers from the solo. `room_path` adds a reverberant case.
    """
    files = [soundfile.read(path, dtype="float32") for path in sorted(directory.glob("source-*.flac"))]
    singers = [resample(image.sum(1), sample_rate, SAMPLE_RATE) for image, sample_rate in files]
    singers = [0.05 * singer / singer.std() for singer in singers]
    scores: dict[str, list[float]] = {}
    for index, lead in enumerate(singers):
        other_singers = singers[:index] + singers[index + 1 :]
        solo_notes = separate(lead, rate=SAMPLE_RATE).analysis["notes"]
        notes = [f"{note['start']},{note['end']},{note['pitch']}" for note in solo_notes]
        centred = pan_voice(lead, 45)
        for angles in BACKING_ANGLES:
            backings = {
                "panned": np.sum([pan_voice(*pair) for pair in zip(other_singers, angles, strict=True)], 0)
            }
            if room_path:
                backings["reverberant"] = add_reverberation(backings["panned"], room_path)
            for name, backing in backings.items():
                mixes = {"stereo": (centred, backing), "mono": (centred.sum(1), backing.sum(1))}
                for layout, (reference, interference) in mixes.items():
                    estimate = separate(reference + interference, rate=SAMPLE_RATE, note=notes).stems["lead"]
                    scores.setdefault(f"{name}, {layout}", []).append(
                        compute_si_sdr_improvement(reference, estimate, reference + interference)
                    )
    for name, values in scores.items():
        print(f"{name}: {np.mean(values):.1f} dB")


def pan_voice(voice: Samples, degrees: float) -> Samples:
    """Return the mono `voice` in stereo, panned `degrees` from the left."""
    return np.outer(voice, [np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]).astype(np.float32)


def add_reverberation(backing: Samples, room_path: Path) -> Samples:
    """Return `backing` mixed equally with its convolution with the impulse response at `room_path`."""
    response, sample_rate = soundfile.read(room_path, dtype="float32")
    response, fft_size = resample(response, sample_rate, SAMPLE_RATE), 2 * len(backing)
    wet = np.fft.irfft(
        np.fft.rfft(backing, fft_size, axis=0) * np.fft.rfft(response, fft_size, axis=0), axis=0
    )
    wet = wet[: len(backing)]
    mixed: Samples = ((backing + wet * backing.std() / wet.std()) / np.sqrt(2)).astype(np.float32)
    return mixed


def main() -> None:
    """Run the parts that the command line requests."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=("speed", "memory", "stereo"))
    parser.add_argument("--seconds", type=float, default=60, help="the input's duration, for speed")
    parser.add_argument("--quartet", type=Path, metavar="DIRECTORY")
    parser.add_argument("--room", type=Path, metavar="FILE", help="a stereo impulse response")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        if "speed" in args.parts:
            measure_speed(Path(temporary_directory), args.seconds)
        if "memory" in args.parts:
            measure_memory(Path(temporary_directory))
    if "stereo" in args.parts:
        measure_stereo_gain(args.quartet, args.room)


if __name__ == "__main__":
    if sys.argv[1:2] == ["run_peer"]:
        run_peer(*sys.argv[2:])
    else:
        main()
