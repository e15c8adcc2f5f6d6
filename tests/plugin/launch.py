"""Runs the plugin's tests inside the real QGIS application, installed from the zip.

Usage: python -m tests.plugin.launch [PYTEST ARGUMENTS]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).absolute().parents[2]


def qgis_command(home, script):
    """A command that starts QGIS with a profile under `home`, on a virtual screen if possible."""
    settings = Path(home, "profiles/default/QGIS/QGIS3.ini")
    if not settings.exists():
        settings.parent.mkdir(parents=True)
        text = (ROOT / "scripts/profile.ini").read_text()
        settings.write_text(text.replace("dpbfn_roads=true\n", ""))
    qgis = ["env", f"DPBFN_LOCAL_DIR={Path(home, 'local')}"]  # never the user's own engine
    qgis += ["qgis", "--profiles-path", str(home), "--nologo", "--noversioncheck"]
    qgis += ["--code", str(script)]
    if shutil.which("xvfb-run"):
        return ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1366x768x24", *qgis]
    return ["env", "QT_QPA_PLATFORM=offscreen", *qgis]


def main():
    with tempfile.TemporaryDirectory() as home:
        outcome = Path(home, "outcome")
        task = {"root": str(ROOT), "arguments": sys.argv[1:], "outcome": str(outcome)}
        environment = {**os.environ, "DPBFN_TESTS": json.dumps(task)}
        command = qgis_command(home, ROOT / "tests/plugin/inside_qgis.py")
        code = subprocess.run(command, env=environment, cwd=ROOT, timeout=3000).returncode
        if code or not outcome.exists():
            sys.exit(f"QGIS ended with code {code}.")
        sys.exit(int(outcome.read_text()))


if __name__ == "__main__":
    main()
