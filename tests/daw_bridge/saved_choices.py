"""Presets the DAW dialogs, which open with the saved choices."""

from unchoir.daw_bridge.dialog_fields import save_choices
from unchoir.engine.filesystem import get_data_directory


def reset_choices(**choices):
    """Save `choices`, with underscores for hyphens in their keys, and reset all others to their defaults."""
    (get_data_directory() / "bridge" / "choices.json").unlink(missing_ok=True)
    save_choices({key.replace("_", "-"): value for key, value in choices.items()})
