"""Runs a real Ardour under Xvfb, with the bridge installed. F9 and F7 run its actions, F8 a test's Lua."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from saved_choices import reset_choices

from unchoir.daw_bridge.ipc import get_jobs_directory
from unchoir.daw_bridge.lua_serializer import serialize_to_lua

SAMPLE_RATE = 48000
TIMEOUT_SECONDS = 120
TEST_DIRECTORY = Path(__file__).parent
IS_AVAILABLE = all(map(shutil.which, ("ardour", "ardour7-lua", "Xvfb", "xdotool")))

ACTION_KEYS = {"separate": "F9", "correct": "F7"}

CONFIG_TEMPLATE = """<Ardour>
 <Config>
  <Option name="try-autostart-engine" value="1"/> <Option name="hide-dummy-backend" value="0"/>
  <Option name="discover-plugins-on-start" value="0"/> <Option name="periodic-safety-backups" value="0"/>
  <Option name="pingback-url" value=""/> <Option name="resource-index-url" value=""/>
  <Option name="export-preroll" value="0.1"/>
 </Config>
 <Extra><AudioMIDISetup><EngineStates>
  <State backend="None (Dummy)" driver="Normal Speed" device="Silence" input-device="" output-device=""
   sample-rate="{sample_rate}" buffer-size="4096" n-periods="0" input-latency="0" output-latency="0"
   input-channels="0" output-channels="0" lm-input="" lm-output="" active="1" use-buffered-io="0"
   midi-option="1 in, 1 out, Silence" lru="1"><MIDIDevices/></State>
 </EngineStates></AudioMIDISetup></Extra>
</Ardour>"""

FLOAT_EXPORT_PRESET = """<ExportPreset id="00000000-0000-0000-0000-0000000000f1" name="float">
 <ExportFormat id="20b4ab09-6452-4cb3-bd66-b921cdbd2942"/>
 <ExportFilename><Field name="session" enabled="0"/><Field name="timespan" enabled="1"/></ExportFilename>
</ExportPreset>"""


def wait_until(condition, description, timeout=TIMEOUT_SECONDS):
    """Return the first true result of `condition`. The interval is long, because each poll runs xdotool."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout} s waiting for {description}"
        time.sleep(0.1)
    return result


class ArdourHarness:
    """A context manager that runs Ardour on a new session in `directory`, which is also its HOME."""

    def __init__(self, directory, sample_rate=SAMPLE_RATE, session_name="Café 歌 $(id)"):
        self.directory = directory
        self.sample_rate = sample_rate
        self.session_directory = directory / session_name
        self.config_directory = directory / "config" / "ardour7"
        self.environment = os.environ | {
            "HOME": str(directory),
            "XDG_CONFIG_HOME": str(directory / "config"),
            "XDG_CACHE_HOME": str(directory / "cache"),
            "LC_ALL": "C.UTF-8",
            "ARDOUR_FPU_FLAGS": "0",  # with AVX-512, any export may crash Ardour 7.3
        }
        self.processes, self.messages = [], []

    def __enter__(self):
        self._create_configuration()
        with ExitStack() as stack:
            stack.push(self)
            self._start_processes()
            stack.pop_all()
        return self

    def __exit__(self, *exception_info):
        while self.processes:
            process = self.processes.pop()
            process.kill()
            process.wait()

    def _create_configuration(self):
        """Install the bridge as a user would, and create an empty session that opens without a dialog."""
        config_directory, session_directory = self.config_directory, self.session_directory
        (config_directory / "export").mkdir(parents=True)
        (config_directory / "export" / "float.preset").write_text(FLOAT_EXPORT_PRESET)
        (config_directory / ".a7").touch()
        (config_directory / "instant.xml").write_text("<instant><no-memory-warning/></instant>")
        bindings = Path("/etc/ardour7/ardour.keys").read_text()
        for slot, key in enumerate((9, 8, 7), 1):
            bindings = bindings.replace(f'"Editor/goto-visual-state-{key}"', f'"LuaAction/script-{slot}"')
        (config_directory / "ardour.keys").write_text(bindings)
        self._run_command(sys.executable, "-m", "unchoir.cli", "bridge", "install", "ardour")
        setup_arguments = config_directory, session_directory, session_directory.name, self.sample_rate
        self._run_command("ardour7-lua", TEST_DIRECTORY / "ardour_setup.lua", *setup_arguments)
        (config_directory / "config").write_text(CONFIG_TEMPLATE.format(sample_rate=self.sample_rate))
        shutil.copy(TEST_DIRECTORY / "ardour_latency_plugin.lua", config_directory / "scripts")

    def _start_processes(self):
        x_server = subprocess.Popen(
            ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x800x24", "-nolisten", "tcp", "-noreset"],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.processes.append(x_server)
        with x_server.stdout:
            self.environment["DISPLAY"] = ":" + x_server.stdout.readline().decode().strip()
        with (self.directory / "ardour.log").open("w") as log:
            command = ["ardour", "-a", "-n", self.session_directory / f"{self.session_directory.name}.ardour"]
            self.processes.append(subprocess.Popen(command, env=self.environment, stdout=log, stderr=log))
        editor_window = self.wait_for_window(" - Ardour$")
        self._run_xdotool("windowmove", editor_window, 0, 0, "windowsize", editor_window, 1400, 800)
        self.run_lua("T.install_spies()")

    def move_session(self, session_directory):
        """Save the session, close Ardour, move the session to `session_directory`, and open it there."""
        self._save_session()
        self.__exit__()
        session_directory.parent.mkdir(exist_ok=True)
        self.session_directory = self.session_directory.rename(session_directory)
        self._start_processes()
        self.wait_for_regions()

    def wait_for_regions(self):
        """Wait until the editor has drawn every region, since only then can it be selected."""
        wait_until(lambda: self.run_lua("return T.has_all_region_views()"), "the editor to draw the regions")

    def run_lua(self, code, **variables):
        """Return the result of `code`, run after the action with ardour_helpers.lua and `variables`."""
        self._send_lua(code, variables)
        return self._receive_reply()

    def add_region_marker(self, track, sample, text):
        """Add the marker `text` at `sample` on `track`. There is no Lua binding, so this uses the dialog."""
        self.run_lua("T.move_playhead(sample)", sample=sample)
        wait_until(lambda: self.run_lua("return Session:transport_sample()") == sample, "the playhead")
        self._send_lua(
            'T.select_regions(track) Editor:access_action("Region", "add-region-cue-marker")',
            {"track": track},
        )
        dialog = self.wait_for_window("Cue Marker Name")
        self._run_xdotool("mousemove", "--window", dialog, 100, 20, "type", text)
        self.click_last_button(dialog)
        self._receive_reply()

    def start_action(self, name="separate", **choices):
        """Trigger the action `name` and confirm its dialog, whose fields are preset to `choices`."""
        reset_choices(**choices)
        (self.config_directory / "progress.txt").unlink(missing_ok=True)
        self.trigger_action(name)
        self.click_last_button(self.wait_for_window(f"^unchoir: {name}$"))

    def wait_for_action(self, timeout=TIMEOUT_SECONDS):
        """Wait up to `timeout` seconds for the action to end. Return the message that it showed, or None."""
        wait_until(
            lambda: self._assert_running() and not any(get_jobs_directory().glob("[0-9]*")),
            "the helper to exit",
            timeout,
        )
        self.run_lua("")
        return self.messages.pop() if self.messages else None

    def run_action(self, name="separate", **choices):
        """Run the action `name` with `choices`. Return the message that it showed, or None."""
        self.start_action(name, **choices)
        return self.wait_for_action()

    def wait_for_message(self):
        """Close the next message box, and return its text."""
        wait_until(self._close_message_box, "a message")
        return self.messages.pop()

    def read_last_job(self):
        """Return the contents of the last job.json that the action wrote."""
        return json.loads((self.config_directory / "job.json").read_bytes())

    def read_undo_labels(self):
        """Save the session, and return the labels of its undo steps, oldest first."""
        self._save_session()
        history = next(self.session_directory.glob("*.history")).read_text(encoding="utf-8")
        return re.findall(r'<UndoTransaction[^>]* name="([^"]*)"', history)

    def read_progress(self):
        """Return the fraction that the progress bar last showed."""
        path = self.config_directory / "progress.txt"
        return float(path.read_text()) if path.exists() else 0

    def trigger_action(self, name="separate"):
        """Press the key of the action `name`."""
        self._press_key(ACTION_KEYS[name])

    def wait_for_window(self, title_pattern):
        """Return the id of the first visible window that matches `title_pattern`."""
        return wait_until(
            lambda: self._assert_running() and self._find_windows(title_pattern), f"window {title_pattern!r}"
        )[0]

    def click_last_button(self, window):
        """Click the bottom right button of `window` (OK, Close or Cancel) until the window closes."""

        def click_unless_closed():
            if window not in self._find_windows("."):
                return True
            output = self._run_xdotool("getwindowgeometry", "--shell", window)
            if geometry := dict(line.split("=") for line in output.split()):
                x, y = int(geometry["WIDTH"]) - 45, int(geometry["HEIGHT"]) - 25
                self._run_xdotool("mousemove", "--window", window, x, y, "click", 1)
            return False

        wait_until(click_unless_closed, "a window to close")

    def _save_session(self):
        self.run_lua('Session:save_state("", false, false, false, false, false)')

    def _find_windows(self, title_pattern):
        return self._run_xdotool("search", "--onlyvisible", "--name", title_pattern).split()

    def _send_lua(self, code, variables):
        request_path = self.config_directory / "request.lua"
        helpers = (TEST_DIRECTORY / "ardour_helpers.lua").read_text()
        declarations = "".join(
            f"local {name} = {serialize_to_lua(value)}\n" for name, value in variables.items()
        )
        temporary_path = request_path.with_suffix(".tmp")
        temporary_path.write_text(f"{helpers}\n{declarations}{code}", encoding="utf-8")
        temporary_path.rename(request_path)

        def try_trigger_request():
            """A key press is lost while a dialog is open. The script renames the request, so it runs once."""
            self._close_message_box()
            self._press_key("F8")
            return not request_path.exists()

        wait_until(try_trigger_request, "Ardour to handle a key press")

    def _receive_reply(self):
        reply_path = self.config_directory / "reply.json"
        wait_until(lambda: self._assert_running() and reply_path.exists(), "a reply from Lua")
        reply = json.loads(reply_path.read_bytes())
        reply_path.unlink()
        assert reply["ok"], reply["value"]
        return reply.get("value")

    def _close_message_box(self):
        message_path = self.config_directory / "message.txt"
        if message_path.exists():
            self.click_last_button(self.wait_for_window("^unchoir$"))
            self.messages.append(message_path.read_text(encoding="utf-8"))
            message_path.unlink()
        return self.messages

    def _press_key(self, key):
        self._assert_running()
        self._run_xdotool("mousemove", 1200, 640, "key", key)

    def _assert_running(self):
        assert self.processes[-1].poll() is None, (self.directory / "ardour.log").read_text()[-2000:]
        return True

    def _run_xdotool(self, *arguments):
        return self._run_command("xdotool", *arguments, check=False)

    def _run_command(self, *command, check=True):
        result = subprocess.run(list(map(str, command)), env=self.environment, capture_output=True, text=True)
        assert not (check and result.returncode), result.stdout + result.stderr
        return result.stdout
