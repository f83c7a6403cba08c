"""The process that a DAW script launches to act as its OSC client. Its arguments are those of `main`."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from unchoir.daw_bridge.ipc import ScriptConnection, get_jobs_directory
from unchoir.engine.errors import Cancelled, UnchoirError
from unchoir.engine.filesystem import get_data_directory


def main(data_directory: str, job_id: str) -> None:
    """Serve the script that waits on the job directory `job_id`, with `data_directory` as UNCHOIR_HOME."""
    os.environ["UNCHOIR_HOME"] = data_directory  # a DAW does not inherit the shell's environment
    with ScriptConnection(get_jobs_directory() / job_id) as connection:
        os.chdir(get_data_directory())  # the DAW's working directory may have been deleted
        try:
            _serve_script(connection)
        except Cancelled:
            pass
        except Exception as error:  # there is no console, so the DAW must show every error
            is_expected = isinstance(error, UnchoirError | OSError)
            message = str(error) if is_expected else f"{error!r}. In a terminal, run: unchoir doctor"
            connection.update_status(error=message)
            connection.wait_for_keep_decision()


def _serve_script(connection: ScriptConnection) -> None:
    # Imported here, so that the import error of a broken installation is reported to the DAW.
    from unchoir.daw_bridge.dialog_fields import load_fields, save_choices
    from unchoir.engine.jobs.analysis import CORRECTION_MARGIN_SECONDS
    from unchoir.engine.osc.client import connect

    connection.update_status(fields=load_fields(), correction_margin=CORRECTION_MARGIN_SECONDS)
    with ThreadPoolExecutor(1) as executor, ExitStack() as cleanup:
        client_future = executor.submit(connect)  # the engine starts while the dialog is open
        from unchoir.daw_bridge.correction import correct_stems
        from unchoir.daw_bridge.job_runner import JobRunner
        from unchoir.daw_bridge.separation import separate_sources

        runner = JobRunner(connection, client_future)
        cleanup.callback(runner.discard_output)
        script_job = connection.wait_for_job()
        if not script_job["choices"].get("unattended"):
            save_choices(script_job["choices"])
        run_action = correct_stems if script_job["action"] == "correct" else separate_sources
        run_action(runner, script_job)
        if connection.wait_for_keep_decision():
            cleanup.pop_all()


if __name__ == "__main__":
    main(*sys.argv[1:])
