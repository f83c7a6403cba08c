import shutil

import numpy as np
import pytest
from support import read_audio

pytest.importorskip("torch")

from unchoir.engine.audio.resample import resample
from unchoir.engine.errors import UnchoirError
from unchoir.engine.evaluation.metrics import compute_sdr
from unchoir.engine.guides.conditioning import NOTE_UNKNOWN
from unchoir.engine.guides.phoneme_inventory import INDEX, REST, SINGING, UNKNOWN
from unchoir.engine.guides.targets import ALL_VOICES, SOLOIST, TOP_VOICE, VOICE_PARTS
from unchoir.models.data.accompaniment import SAMPLED_NOTES, Accompaniment
from unchoir.models.data.corpus import Corpus
from unchoir.models.data.example import Guidance, make_noisy_guide
from unchoir.models.data.multitracks import read_songs
from unchoir.models.data.part_synthesis import synthesize_line
from unchoir.models.data.pitch import TICK_SECONDS, compute_rms, track_pitch
from unchoir.models.training.datasets import DataOptions, load_datasets

SAMPLE_RATE, TICK_COUNT = 24_000, 500


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return Corpus(SAMPLE_RATE, tmp_path_factory.mktemp("analysed"))


@pytest.fixture(scope="module")
def datasets(corpus, recordings):
    return load_datasets(
        corpus,
        DataOptions(recordings / "voices", rooms_directory=recordings / "rooms", held_out_names=["tenor"]),
    )


def test_load_voices_with_labels_finds_pitches_phonemes_and_syllables(corpus, recordings):
    voices = corpus.load_voices(recordings / "voices")
    note_centre_ticks = (np.array([0.55, 1.05, 1.55]) / TICK_SECONDS).astype(int)
    assert voices["alto"].pitch[note_centre_ticks] == pytest.approx([60, 62, 64], abs=0.5)
    assert voices["alto"].phonemes[note_centre_ticks].tolist() == [INDEX[vowel] for vowel in "aio"]
    assert len(voices["alto"].syllables) == 12
    assert set(voices["bass"].phonemes) == {REST, SINGING}
    assert voices["beats"].kind == "percussion"


@pytest.mark.parametrize("note", [50, 62, 76])
def test_synthesize_line_on_new_notes_matches_pitch_and_vowel_labels(corpus, recordings, note):
    voice = corpus.load_voices(recordings / "voices")["alto"]
    notes = np.r_[np.zeros(50), np.full(200, note), np.full(200, note + 3), np.zeros(50)]
    syllable_labels = np.array([[INDEX["l"], INDEX["o"]], [INDEX["n"], INDEX["i"]]])
    track = synthesize_line(
        np.random.default_rng(0), voice, [(50, 250), (250, 450)], notes, syllable_labels, 0, 0.7
    ).track
    measured_pitch = track_pitch(track.audio, SAMPLE_RATE, compute_rms(track.audio, SAMPLE_RATE, TICK_COUNT))
    assert np.percentile(np.abs(measured_pitch - track.pitch)[70:420], 80) < 0.15
    assert track.phonemes[[10, 150, 350]].tolist() == [REST, INDEX["o"], INDEX["i"]]
    assert not track.audio[: 20 * 144].any()


@pytest.mark.parametrize("guidance", [Guidance.NONE, Guidance.ACTIVITY, Guidance.PHONEMES | Guidance.MELODY])
def test_make_noisy_guide_without_errors_contains_only_requested_guidance(datasets, guidance):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        example = datasets.training.generate_example(rng, TICK_COUNT, guidance)
        for stem in (example.lead, example.backing):
            assert (stem.shape, stem.dtype) == ((TICK_COUNT * 144,), np.float32)
            assert np.abs(stem).max() < 10
        guide = make_noisy_guide(rng, example, error_probability=0)
        if Guidance.PHONEMES in guidance:
            assert (guide.phonemes == example.tracks[0].phonemes).all()
        else:
            assert set(guide.phonemes) <= ({REST, SINGING} if guidance else {UNKNOWN})
            assert (guide.notes == NOTE_UNKNOWN).all()


def test_ensembles_without_guide_define_exactly_one_kind_of_lead(datasets):
    examples = [
        datasets.training.generate_example(np.random.default_rng(seed), TICK_COUNT, Guidance.NONE)
        for seed in range(30)
    ]
    assert {example.target for example in examples} == {SOLOIST, TOP_VOICE}
    for example in examples:
        assert example.track_indices[example.target] == 0
        assert example.track_indices.keys() & {SOLOIST, TOP_VOICE} == {example.target}
        assert example.has_soloist in (None, example.target == SOLOIST)


def test_ensembles_voice_parts_are_ordered_by_pitch(datasets):
    pitches = {part: [] for part in VOICE_PARTS}
    for seed in range(30):
        example = datasets.training.generate_example(
            np.random.default_rng(seed), TICK_COUNT, Guidance.VOICE_PART
        )
        assert example.track_indices[example.target] == 0
        for part in VOICE_PARTS:
            if (index := example.track_indices[part]) < len(example.tracks):
                pitches[part] += [pitch for pitch in example.tracks[index].pitch if pitch]
    assert (np.diff([np.median(values) for values in pitches.values()]) < -3).all()


def test_ensembles_all_voices_leave_only_accompaniment_in_backing(corpus, recordings):
    options = DataOptions(
        recordings / "voices",
        accompaniment_directory=recordings / "voices" / "beats",
        held_out_names=["tenor"],
    )
    datasets = load_datasets(corpus, options)
    examples = [
        datasets.training.generate_example(np.random.default_rng(seed), TICK_COUNT, Guidance.ALL_VOICES)
        for seed in range(40)
    ]
    assert {example.target for example in examples} == {ALL_VOICES}
    levels = {
        has_accompaniment: [
            example.backing.std() for example in examples if example.has_accompaniment == has_accompaniment
        ]
        for has_accompaniment in (True, False)
    }
    assert min(levels[True]) > 2 * max(levels[False])


def test_accompaniment_doubling_plays_the_part_pitch():
    time = np.arange(3 * SAMPLE_RATE) / SAMPLE_RATE
    bank = np.concatenate(
        [np.sin(2 * np.pi * 440 * 2 ** ((note - 69) / 12) * time) for note in SAMPLED_NOTES]
    )
    accompaniment, notes = (
        Accompaniment(SAMPLE_RATE, [], [bank.astype(np.float32)]),
        [np.full(TICK_COUNT, 69.0)],
    )
    renders = [accompaniment.render(np.random.default_rng(seed), notes, 0, True) for seed in range(9)]
    peaks_hz = [np.abs(np.fft.rfft(audio)).argmax() * SAMPLE_RATE / len(audio) for audio in renders]
    assert sum(abs(peak - 440) < 6 for peak in peaks_hz) >= 5
    assert [audio.std() for audio in renders] == pytest.approx([1] * 9, abs=0.01)


def test_generate_example_with_same_seed_is_deterministic(datasets):
    first, repeated, other = (
        datasets.training.generate_example(np.random.default_rng(seed), TICK_COUNT, Guidance.NONE)
        for seed in (1, 1, 2)
    )
    assert (first.backing == repeated.backing).all()
    assert (first.backing != other.backing).any()


def test_load_datasets_with_held_out_singer_excludes_it_from_training(datasets):
    training_voices, held_out_voices = (
        source.sources[0].singers.voices for source in (datasets.training, datasets.held_out)
    )
    assert [round(voice.median_pitch) for voice in training_voices] == [64, 52]
    assert [round(voice.median_pitch) for voice in held_out_voices] == [58]


def test_multitrack_source_on_whole_song_preserves_parts_and_balance(corpus, recordings):
    source = load_datasets(
        corpus, DataOptions(multitracks_directory=recordings / "songs", held_out_names=["jazz/two"])
    ).training
    example = source.generate_example(np.random.default_rng(0), 1170, Guidance.PHONEMES)
    parts = {
        path.stem: read_audio(path).astype(np.float32)
        for path in (recordings / "songs/folk/one").glob("*.wav")
    }
    for stem, expected in (
        (example.lead, parts["lead_vocal"]),
        (example.backing, parts["bass"] + parts["vocal_percussion"]),
    ):
        assert compute_sdr(resample(expected, 32_000, SAMPLE_RATE)[:, 0], stem[: 7 * SAMPLE_RATE]) > 50
    assert len(example.tracks) == 2


def test_read_songs_without_lead_part_names_the_song(corpus, recordings):
    with pytest.raises(UnchoirError, match="alto: a song needs one part named lead"):
        read_songs(corpus, recordings / "voices")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_load_voices_with_index_in_any_encoding_reads_kinds(corpus, recordings, tmp_path, encoding):
    shutil.copytree(recordings / "voices" / "beats", tmp_path / "Zoe\u0308")
    (tmp_path / "index.csv").write_text("voice\tkind\nZo\u00eb\tpercussion\n", encoding)
    assert [voice.kind for voice in corpus.load_voices(tmp_path).values()] == ["percussion"]
