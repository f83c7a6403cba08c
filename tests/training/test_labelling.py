import numpy as np
import pytest

from unchoir.engine.guides.g2p.phonemes import parse_phonemes
from unchoir.engine.guides.phoneme_inventory import INDEX, INVENTORY
from unchoir.engine.guides.reader import read_parts

labelling = pytest.importorskip("unchoir.models.data.labelling")


def make_labels(runs):
    return np.repeat([INDEX[name] for name, _ in runs], [frame_count for _, frame_count in runs])


def make_costs(runs):
    return 5 * (make_labels(runs)[:, None] != np.arange(len(INVENTORY))).astype(np.float32)


def make_word(symbols, start=0.0, end=9.0):
    return labelling.TimedWord(start, end, parse_phonemes(symbols.split()))


def test_align_words_with_and_without_gaps_finds_boundaries():
    costs = make_costs([("sil", 3), ("s", 4), ("a", 9), ("i", 5), ("sil", 6), ("a", 7)])
    path = labelling.align_words(costs, [make_word("s a"), make_word("i"), make_word("a")])
    assert path.tolist() == np.repeat([-1, 0, 1, 2, -1, 3], [3, 4, 9, 5, 6, 7]).tolist()


def test_align_words_repeated_sound_selects_occurrence_within_word_times():
    costs = make_costs([("a", 30), ("sil", 20), ("a", 10)])
    path = labelling.align_words(costs, [make_word("a", start=0.9)])
    assert np.flatnonzero(path == 0).tolist() == list(range(50, 60))


def test_write_labels_read_back_preserves_times_and_unknown_singing(tmp_path):
    path = tmp_path / "voice" / "clip.phones.txt"
    labelling.write_labels(make_labels([("sil", 5), ("ae", 10), ("?", 10), ("sil", 5)]), path)
    lyrics = [(lyric.start, lyric.end, lyric.text) for lyric in read_parts(path)[0].lyrics]
    assert lyrics == [(0.09, 0.29, "ae"), (0.29, 0.49, "?")]
