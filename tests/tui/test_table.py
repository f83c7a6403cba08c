"""The session's table, which repaints only the lines that have changed."""

import pytest
from support import write_mix
from textual.events import Resize

from unchoir.tui.pages.table import Table


@pytest.mark.asyncio
async def test_table_after_late_resize_repaints_rows(open_ui, tmp_path):
    """A page that is shown again can be painted before it receives its Resize event."""
    async with open_ui(write_mix(tmp_path / "band.wav"), method="dasss") as ui:
        await ui.wait_for_text("● engine")
        await ui.pilot.pause(0.1)
        table = ui.app.main_screen.query_one(Table)
        table.post_message(Resize(table.outer_size, table.virtual_size))
        await ui.flush_messages()
        await ui.open_dialog("m", "Method for 1 row")
        await ui.close_dialog("down", "enter")
        await ui.wait_for_text("why     stems needs a model")
        await ui.pilot.pause(0)
        assert "! band.wav" in ui.text
