"""The fields of the dialogs that both DAWs show, their saved values, and their mapping to request options."""

import json
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NotRequired, TypedDict

from unchoir.engine.errors import UnchoirError
from unchoir.engine.filesystem import get_data_directory, write_atomically
from unchoir.engine.guides.g2p.languages import LANGUAGES
from unchoir.engine.guides.parts import ALL
from unchoir.engine.guides.targets import SOLOIST, VOICE_PARTS
from unchoir.engine.inference.metadata import BandSplitMetadata, read_metadata
from unchoir.engine.inference.registry import list_installed_models
from unchoir.engine.jobs.request import OPTIONS

type Choices = Mapping[str, str | bool]
AUTOMATIC = ""
"""The value of a menu entry that leaves its option at the default."""
SELECTED_NOTES = "notes"
"""The value of `voice` that follows the selected MIDI notes."""
_PART_CHOICES = [(SOLOIST, "Soloist"), *((part, f"Part: {part}") for part in VOICE_PARTS)]


class Field(TypedDict):
    key: str
    title: str
    value: str | bool
    choices: NotRequired[list[tuple[str, str]]]
    """The (value, label) pairs of a menu. A field without them is a checkbox."""
    method: NotRequired[str]
    """The only method that the field applies to."""


def load_fields() -> dict[str, list[Field]]:
    """Return the fields of each action's dialog, each set to its saved value if that is still valid."""
    fields_by_action = {"separate": _create_separation_fields(), "correct": _create_correction_fields()}
    saved_choices = _load_choices()
    for field in chain.from_iterable(fields_by_action.values()):
        valid_values = [value for value, _ in field["choices"]] if "choices" in field else [False, True]
        if saved_choices.get(field["key"]) in valid_values:
            field["value"] = saved_choices[field["key"]]
    return fields_by_action


def save_choices(choices: Choices) -> None:
    """Merge `choices`, a value for each field key, into the saved values."""
    document = {"version": 1, "choices": _load_choices() | dict(choices)}
    write_atomically(_get_choices_path(), json.dumps(document).encode())


def parse_choices(choices: Choices) -> tuple[str, dict[str, object]]:
    """Return the method that `choices` select, and the request options that apply to that method."""
    method, _, model = str(choices["method"]).partition(":")
    options: dict[str, object] = {
        key: value
        for key, value in choices.items()
        if key in OPTIONS and method in OPTIONS[key].methods and value != AUTOMATIC
    }
    return method, options | {"model": model or None}


def _create_correction_fields() -> list[Field]:
    voices = [("higher", "Higher voice"), ("lower", "Lower voice"), *_PART_CHOICES]
    voices += [(SELECTED_NOTES, "Selected MIDI notes"), ("none", "None: the lead is silent")]
    return [_create_menu("voice", "“%s” follows", "", voices)]  # the script inserts the lead's track name


def _create_separation_fields() -> list[Field]:
    model_names = _list_stems_models()
    methods = [("lead", "Lead and backing"), ("dasss", "Sources by direction (DASSS)")]
    methods += [(f"stems:{name}", f"Model: {name}") for name in model_names]
    languages = [(language.codes.split()[0], language.name) for language in LANGUAGES]
    source_counts = [(str(count), str(count)) for count in range(2, int(OPTIONS["sources"].maximum) + 1)]
    fields = [
        _create_menu("method", "Separate into", "", methods),
        Field(key="summed", title="Sum the selected tracks first", value=False),
        _create_menu(
            "part", "Singer", "lead", [(AUTOMATIC, "Automatic"), *_PART_CHOICES, (ALL, "All parts")]
        ),
        Field(key="instrumental", title="Add an instrumental stem", value=False, method="lead"),
        _create_menu("language", "Language", "lead", [(AUTOMATIC, "From the lyrics"), *languages]),
        Field(key="markers", title="Markers are the lead's lyrics", value=True, method="lead"),
        Field(key="mark-uncertain", title="Mark the uncertain phrases", value=True, method="lead"),
        Field(key="export-lyrics", title="Add the aligned lyrics as markers", value=False, method="lead"),
        Field(key="export-melody", title="Add the lead's melody as MIDI", value=False, method="lead"),
        Field(key="karaoke", title="Write karaoke audio and lyrics", value=False, method="lead"),
        _create_menu("sources", "Sources", "dasss", [(AUTOMATIC, "Count them"), *source_counts]),
        _create_menu("mode", "Mode", "dasss", [(mode, mode) for mode in OPTIONS["mode"].choices]),
    ]
    if model_names:
        vocal_models = [(AUTOMATIC, "No")]
        vocal_models += [(name, f"With {name}") for name in model_names]
        overlaps = [(AUTOMATIC, "Usual"), ("1", "1: fastest"), ("4", "4: slower, smoother")]
        fields.insert(4, _create_menu("after", "Take the vocals out first", "lead", vocal_models))
        fields.append(_create_menu("overlap", "Overlap", "stems", overlaps))
    return fields


def _create_menu(key: str, title: str, method: str, choices: list[tuple[str, str]]) -> Field:
    field = Field(key=key, title=title, value=choices[0][0], choices=choices)
    if method:
        field["method"] = method
    return field


def _list_stems_models() -> list[str]:
    names = []
    for name, path in list_installed_models().items():
        with suppress(UnchoirError):  # `unchoir doctor` reports a corrupt model
            if isinstance(read_metadata(path), BandSplitMetadata):
                names.append(name)
    return names


def _get_choices_path() -> Path:
    return get_data_directory() / "bridge" / "choices.json"


def _load_choices() -> dict[str, str | bool]:
    try:
        return dict(json.loads(_get_choices_path().read_bytes())["choices"])
    except OSError, ValueError, KeyError, TypeError:
        return {}
