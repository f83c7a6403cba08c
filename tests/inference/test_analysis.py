"""The JSON form of the typed analyses, whose keys are public."""

import json

import pytest
from support import make_panned_sources

from unchoir.engine import separate
from unchoir.engine.jobs.analysis import AlignedWord, TimedText, TimeSpan, parse_analysis, serialize_analysis

LEAD_DATA = {
    "words": [{"start": 0.5, "end": 1.0, "text": "chorus", "unsure": True}],
    "phonemes": [{"start": 0.5, "end": 0.6, "text": "k"}],
    "notes": [{"start": 0.5, "end": 1.0, "pitch": 60.0}],
    "language": "en",
    "unsure": [{"start": 2.0, "end": 3.5}],
    "guide": "song.lrc",
    "part": "",
    "target": "soloist",
    "model": "lead",
    "device": "CPU",
    "voices": [{"start": 0.5, "end": 0.7, "pitches": [60.1, 59.9], "lead": True, "confidence": 0.9}],
    "corrections": [{"start": 2.0, "end": 3.5, "who": "lower", "error": ""}],
}
STEMS_DATA = {"model": "song", "device": "CPU", "stems": ["vocals", "instrumental"]}


@pytest.mark.parametrize(("method", "data"), [("lead", LEAD_DATA), ("stems", STEMS_DATA)])
def test_serialize_analysis_after_parsing_returns_same_data(method, data):
    assert serialize_analysis(parse_analysis(method, data)) == data


def test_parse_analysis_of_lead_returns_words_or_else_phonemes_as_lyrics():
    analysis = parse_analysis("lead", LEAD_DATA)
    assert analysis.lyrics == (AlignedWord(0.5, 1.0, "chorus", is_low_confidence=True),)
    assert analysis.low_confidence_spans == (TimeSpan(2.0, 3.5),)
    assert parse_analysis("lead", LEAD_DATA | {"words": []}).lyrics == (TimedText(0.5, 0.6, "k"),)


def test_serialize_analysis_of_dasss_has_documented_keys():
    data = separate(make_panned_sources(16000).sum(axis=0), "dasss", rate=16000).analysis
    assert " ".join(data) == "mode window_ms cancelled histogram sources error_range thresholds shares"
    assert " ".join(data["histogram"]) == "pan delay cells"
    assert " ".join(data["sources"][0]) == "name pan delay inverted pin"
    assert " ".join(data["thresholds"][0]) == "winner runner_up value automatic histogram share"
    assert serialize_analysis(parse_analysis("dasss", json.loads(json.dumps(data)))) == data
