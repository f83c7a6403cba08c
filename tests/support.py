"""Helpers for tests: `from support import ...`."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import soundfile

DATA_DIRECTORY = Path(os.environ.get("UNCHOIR_TEST_DATA", "test-data")).absolute()
"""Recordings and guide files whose licences keep them out of the repository. Tests skip without them."""

UNCHOIR = [sys.executable, "-m", "unchoir.cli"]
"""The command, for a test that needs a process of its own."""


def make_panned_sources(frame_count, sample_rate=16000, angles=(15, 45, 75), seed=0):
    """Return stereo images (sources, frames, 2) of modulated tones, at `angles` degrees from the left."""
    rng = np.random.default_rng(seed)
    times = np.arange(frame_count) / sample_rate
    images = []
    for index, angle in enumerate(np.radians(angles)):
        pitch = 170 * 1.37**index * (1 + 0.03 * np.sin(2 * np.pi * rng.uniform(2, 5) * times))
        phase = 2 * np.pi * np.cumsum(pitch) / sample_rate
        tone = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 9))
        level = 0.55 + 0.45 * np.sin(2 * np.pi * rng.uniform(1, 3) * times + index)
        images.append(np.outer(0.1 * level * tone, [np.cos(angle), np.sin(angle)]))
    return np.array(images, np.float32)


def write_audio(path, samples, sample_rate=16000, subtype="FLOAT"):
    """Write `samples` to `path`, creating its directory, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, sample_rate, subtype)
    return path


def encode_audio(
    path,
    samples,
    sample_rate=48000,
    codec=None,
    layout=None,
    bit_rate=128_000,
    video=False,
    codec_options=None,
    **options,
):
    """Encode `samples` with PyAV. `options` are the muxer's, and `format` overrides the extension."""
    import av

    if path.suffix == ".ogg" and codec is None:  # PyAV has no libvorbis
        level = 1 - bit_rate / 320_000  # quality 0.4 is nominally 128 kbit/s, and 0.6 is 192 kbit/s
        with soundfile.SoundFile(path, "w", sample_rate, samples.shape[1], compression_level=level) as sound:
            for start in range(0, len(samples), sample_rate):
                sound.write(samples[start : start + sample_rate])
        return path
    layout = layout or {1: "mono", 2: "stereo"}[samples.shape[1]]
    with av.open(f"file:{path}", "w", options.pop("format", None), container_options=options) as container:
        video_stream = container.add_stream("mpeg4", 25, width=16, height=16) if video else None
        if len(samples):
            stream = container.add_stream(
                codec or container.default_audio_codec, sample_rate, codec_options, layout=layout
            )
            stream.codec_context.bit_rate = bit_rate
            frame = av.AudioFrame.from_ndarray(np.float32(samples).ravel()[None], "flt", layout)
            frame.sample_rate, frame.pts = sample_rate, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
        if video_stream:
            image = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            container.mux([*video_stream.encode(image), *video_stream.encode(None)])
    return path


def read_audio(path):
    """Return the samples of `path` as float64 (frames, channels)."""
    return soundfile.read(path, dtype="float64", always_2d=True)[0]


def write_mix(path, duration_seconds=1.0, sample_rate=16000, seed=0):
    """Write a mixture of three panned sources, which every method accepts, to `path`."""
    return write_audio(
        path,
        make_panned_sources(round(duration_seconds * sample_rate), sample_rate, seed=seed).sum(axis=0),
        sample_rate,
    )


def wait_until(condition, timeout=120):
    """Poll `condition` for up to `timeout` seconds, and return its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value
