"""Tests, with stub objects, the Ardour versions, languages and platforms that test_ardour.py cannot run."""

import gettext
from contextlib import suppress
from pathlib import Path

import pytest
from lua_harness import requires_lua, run_lua

from unchoir.daw_bridge.install import DAWS, install_bridge
from unchoir.daw_bridge.lua_serializer import serialize_to_lua

pytestmark = requires_lua


def get_lyric_texts(locations):
    return run_lua(
        """
        local stubs, texts, position = {}, {}, make_stub({ samples = 0 })
        for index, location in ipairs(locations) do
          local name, flags = table.unpack(location)
          stubs[index] = make_stub({ name = name, flags = flags, start = position, is_mark = true })
        end
        Session = make_stub({ nominal_sample_rate = 1, locations = make_stub({ list = make_list(stubs) }) })
        for index, marker in ipairs(import("ardour/guides").get_lyric_markers()) do
          texts[index] = marker.text
        end
        return texts
        """,
        locations=locations,
    )


def test_get_lyric_markers_with_special_flags_omits_them():
    locations = [("skipped", 0xA0), ("dropout", 0x401), ("cue A", 0x801), ("Intro", 0x1001), ("sung", 0x201)]
    assert get_lyric_texts(locations) == ["sung"]


def test_get_lyric_markers_with_translated_default_names_omits_them():
    catalog_paths = list(Path("/usr/share/ardour7/locale").glob("*/LC_MESSAGES/*.mo"))
    if not catalog_paths:
        pytest.skip("needs Ardour's translations")
    prefixes = set()
    for path in catalog_paths:
        with suppress(UnicodeDecodeError), path.open("rb") as file:  # Python rejects a non-UTF-8 header
            prefixes.update(
                map(gettext.GNUTranslations(file).gettext, ("mark", "Marker", "range", "unnamed"))
            )
    assert len(prefixes) > 40
    assert get_lyric_texts([(f"{prefix}12", 1) for prefix in prefixes] + [("mark", 1)]) == ["mark"]


@pytest.mark.parametrize(("version", "expected_counts"), [("8", [1, 2]), ("9.0", [0, 0]), ("9.3", [1, 2])])
def test_create_group_in_each_version_adds_routes_only_to_registered_group(version, expected_counts):
    counts = run_lua(
        """
        local registered, route_count = {}, 0
        local group = setmetatable(make_stub({ name = "stems" }), { __index = function() return type end })
        function group.add() route_count = route_count + 1 end
        local function register_group(_, new_group) table.insert(registered, new_group) end
        Session = make_stub({ route_groups = make_list(registered) })
        Session.add_route_group = version == "9.3" and register_group or nil
        function Session.new_route_group()
          if version == "8" then register_group(Session, group) end
          return group
        end
        import("ardour/groups").create_group("stems", { "lead", "backing" }, 0)
        return { #registered, route_count }
        """,
        version=version,
    )
    assert counts == expected_counts


@pytest.mark.parametrize(
    ("fade_before_fx", "has_plugin", "expected_span"),
    [(True, True, (100, 60)), (True, False, (105, 5)), (False, True, (105, 5)), (None, True, (105, 5))],
)
def test_include_tails_with_region_effects_includes_their_tails(fade_before_fx, has_plugin, expected_span):
    (span,) = run_lua(
        """
        Session = make_stub({ nominal_sample_rate = 1 })
        local regions = {}
        for index, start in ipairs({ 130, 100, 500 }) do
          regions[index] = make_stub({
            position = make_stub({ samples = start }), length = make_stub({ samples = 10 }), muted = false,
            to_audioregion = make_stub({ fade_before_fx = fade_before_fx }),
            nth_plugin = make_stub({ isnil = not has_plugin }),
          })
        end
        return import("ardour/tails").include_tails({ { start = 105, length = 5 } }, regions)
        """,
        fade_before_fx=fade_before_fx,
        has_plugin=has_plugin,
    )
    assert (span["start"], span["length"]) == expected_span


@pytest.mark.parametrize(
    ("path", "expected"), [("C:\\Chœur", "non-ASCII"), ("/missing/Chœur", "Cannot write")]
)
def test_read_xml_with_unreadable_path_names_cause(path, expected):
    message = run_lua(
        """
        Session = make_stub({ path = path, snap_name = "song", save_state = 0 })
        return select(2, pcall(import("ardour/session_xml").read_xml)).message
        """,
        path=path,
    )
    assert expected in message


@pytest.mark.parametrize(("ansi_name", "expected"), [("ansi", "ardour/main"), ("???", "Windows account")])
def test_stub_with_non_ascii_account_uses_ansi_path_or_names_cause(tmp_path, home, ansi_name, expected):
    config_directory = tmp_path / "ansi" / "Ardour8"
    config_directory.mkdir(parents=True)
    install_bridge(DAWS["ardour"], config_directory)
    (config_directory / "unchoir-engine.lua").write_text(f"return {serialize_to_lua({'library': tmp_path})}")
    (tmp_path / "start.lua").write_text("RESULT = select(2, ...)")
    result = run_lua(
        """
        ardour = type
        ARDOUR = make_stub({ user_config_directory = [[C:\\Users\\José\\AppData\\Local/Ardour8]] })
        LuaDialog = { MessageType = {}, ButtonType = {} }
        function LuaDialog.Message(_, text) return { run = function() RESULT = text end } end
        function os.getenv(name) return name == "LOCALAPPDATA" and app_data or nil end
        dofile(script_path)
        factory()()
        return RESULT
        """,
        app_data=tmp_path / ansi_name,
        script_path=config_directory / "scripts" / "unchoir.lua",
    )
    assert expected in result


def test_iterate_with_temporary_container_keeps_it_alive_during_loop():
    is_collected_by_step = run_lua("""
        local is_collected, results = false, {}
        local metatable = { __gc = function() is_collected = true end }
        for index in import("ardour/iterate")(setmetatable(make_list({ 1, 2 }), metatable)) do
          collectgarbage()
          results[index] = is_collected
        end
        collectgarbage()
        results[3] = is_collected
        return results
    """)
    assert is_collected_by_step == [False, False, True]
