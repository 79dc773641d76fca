"""Start JupyterLab with `make lab`, in a directory that shares no settings with the user's."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT = 60_000  # milliseconds
CONFIGURATION = {
    "ServerApp": {"ip": "127.0.0.1", "port": 0, "allow_root": True},
    "MappingKernelManager": {"cull_idle_timeout": 10, "cull_interval": 5},  # of closed notebooks
    "LabApp": {
        "open_browser": False,
        "expose_app_in_browser": True,
        "extension_manager": "readonly",
        "news_url": None,
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    },
}


@contextmanager
def run_jupyterlab(directory):
    """Serve `directory`, and yield the URL that `make lab` would open in a browser."""
    (directory / "jupyter_config.json").write_text(json.dumps(CONFIGURATION))
    variable_names = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    environment = os.environ | dict.fromkeys(variable_names, str(directory))
    environment |= {"JUPYTER_TOKEN": secrets.token_hex(), "SURVBOOK_STATIC": ""}
    command = ["make", "--file", ROOT / "Makefile", "--old-file=.venv/ready", "lab"]
    command.append(f"BIN={Path(sys.executable).parent}")
    with subprocess.Popen(command, cwd=directory, env=environment) as server:
        try:
            deadline = time.monotonic() + TIMEOUT / 1000
            while not (paths := list(directory.glob("jpserver-file-to-run-*-open.html"))):
                assert server.poll() is None and time.monotonic() < deadline, "Lab did not start."
                time.sleep(0.1)
            yield paths[0].as_uri()
        finally:
            server.terminate()
