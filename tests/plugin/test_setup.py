"""Setting up, updating, repairing and removing the engine, with a stand-in for the downloads."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest
from qgis.PyQt.QtWidgets import QApplication

from dpbfn_roads.dpbfn.inputs import Dataset, Imagery, Labels, Pair
from dpbfn_roads.dpbfn.requests import Train
from dpbfn_roads.dpbfn.shared.errors import CancelledError, EngineError
from dpbfn_roads.dpbfn.shared.events import Feedback, Notice
from dpbfn_roads.plugin import settings
from dpbfn_roads.plugin.common import profile_folder
from dpbfn_roads.plugin.gui.options_page import OptionsPage
from dpbfn_roads.plugin.install import installer, uv
from dpbfn_roads.plugin.install.hardware import Card, choose_build
from dpbfn_roads.plugin.install.libraries import VERSIONS, pins_in
from dpbfn_roads.plugin.runtime import host
from dpbfn_roads.plugin.runtime import installation as installation_module
from dpbfn_roads.plugin.runtime.engine import Engine, installation, interpreter
from tests.plugin.driving import iou, wait_for

#: As uv 0.14 words them.
UNREACHABLE = "printf 'error: Failed to fetch: the index\\n  cause: tcp connect error\\n'; exit 2"
NO_SOLUTION = "echo 'error: No solution found when resolving dependencies'; exit 1"


@pytest.fixture
def no_engine(user, monkeypatch):
    """As after "Install from ZIP". Gives the path of the Python that the tests usually use."""
    user.settle()
    python = os.environ["DPBFN_PYTHON"]
    monkeypatch.delenv("DPBFN_PYTHON")
    user.change_engine()
    yield python
    user.settle()
    user.stop_engine()
    installation().remove()
    monkeypatch.undo()
    user.change_engine()


def stand_in_for_uv(python, sync="true", own_index=UNREACHABLE, tested="true", nearest="true"):
    """Its environment's Python is `python`. The others are what it does at each step."""
    program, calls = uv.program_in(installation().downloads), installation().folder / "calls"
    program.parent.mkdir(parents=True, exist_ok=True)
    calls.write_text("")
    program.write_text(f"""#!/bin/sh
echo "$@" >> "{calls}"
cd "$2"
case "$*" in
  *" venv "*) mkdir -p env/bin
    printf '#!/bin/sh\\nexec "{python}" "$@"\\n' > env/bin/python; chmod +x env/bin/python;;
  *" sync "*) {sync};;
  *--torch-backend*) {own_index};;
  *--constraints*) {tested};;
  *) {nearest};;
esac
""")
    program.chmod(0o700)
    return calls


def working_engine(python):
    """As an earlier setup left it."""
    environment = installation().new_environment()
    environment.python.parent.mkdir(parents=True)
    environment.python.write_text(f'#!/bin/sh\nexec "{python}" "$@"\n')
    environment.python.chmod(0o700)
    environment.mark_verified()
    return environment


def test_an_install_counts_only_once_it_is_verified(user, imagery, no_engine, tmp_path):
    former = profile_folder() / "engine"
    (former / "env/bin").mkdir(parents=True)
    user.change_engine()
    setup, extract = user.panel("setup"), user.button("Extract roads")
    assert "one-time download of about" in setup.text.text() and not extract.isEnabled()
    assert "replaces the engine of an earlier release" in setup.text.text()

    stand_in_for_uv(no_engine, "echo 'Downloading torch (1GiB)'; exec sleep 60")
    user.click(setup.button)
    wait_for(lambda: "Downloaded 0 of" in setup.progress.label.text())
    with pytest.raises(EngineError, match="Another QGIS window"):
        installation().remove()
    user.click(setup.progress.cancel)
    user.settle(5)
    assert installation().environments == [] and not extract.isEnabled()

    stand_in_for_uv(no_engine, "echo 'no route to the index'; exit 1")
    user.click(setup.button)
    user.settle()
    assert "no route to the index" in user.errors()[0] and not extract.isEnabled()

    empty = [no_engine, "-m", "venv", "--without-pip", tmp_path]
    subprocess.run(empty, env=host.environment(), check=True)
    stand_in_for_uv(tmp_path / "bin/python")
    user.click(setup.button)
    user.settle()
    assert "lacks the library" in user.errors()[0] and not extract.isEnabled() and former.exists()

    stand_in_for_uv(no_engine)
    user.click(setup.button)
    user.settle()
    assert not setup.isVisible() and user.extract() is not None
    assert not former.exists() and not installation().downloads.exists()
    assert interpreter().startswith(os.environ["DPBFN_LOCAL_DIR"])


def test_a_plugin_update_updates_the_engine_in_place(
    user, imagery, no_engine, tmp_path, monkeypatch
):
    setup, extract = user.panel("setup"), user.button("Extract roads")
    environment = working_engine(no_engine)
    (tmp_path / "constraints.txt").write_text("numpy==9")
    monkeypatch.setattr(installation_module, "CONSTRAINTS", tmp_path / "constraints.txt")
    user.change_engine()
    assert setup.button.text() == "Update engine" and not extract.isEnabled()
    stand_in_for_uv(no_engine, "exit 1")  # a failed update must not cost the whole engine
    user.click(setup.button)
    user.settle()
    assert user.errors() and not extract.isEnabled()
    calls = stand_in_for_uv(no_engine)
    user.click(setup.button)
    user.settle()
    assert extract.isEnabled() and " venv " not in calls.read_text()
    assert interpreter() == str(environment.python)


def test_repair_and_remove_leave_a_training_alone(user, scene, no_engine, tmp_path, questions):
    old = working_engine(no_engine)
    pair = Pair(Imagery(str(scene / "scene.tif")), Labels(str(scene / "truth.tif")))
    request = Train((Dataset(pairs=(pair,)),), str(tmp_path / "m.dpbfn"), minutes=30)
    engine, feedback = user.plugin.engine, Feedback()

    def train():
        with suppress(CancelledError):
            engine.run(request, feedback)

    others = set(user.workers)
    (training := threading.Thread(target=train)).start()
    try:
        wait_for(lambda: user.workers - others)
        (worker,) = user.workers - others
        os.kill(worker.pid, signal.SIGSTOP)  # which leaves the cores to the repair
        page = OptionsPage(None, user.dock)

        stand_in_for_uv(no_engine, UNREACHABLE)
        page.repair.click()
        assert interpreter() == str(old.python)
        user.settle()
        assert "tcp connect error" in user.errors()[0] and interpreter() == str(old.python)

        page.remove.click()
        user.settle()
        assert "The engine is in use" in user.errors()[0] and interpreter() == str(old.python)

        stand_in_for_uv(no_engine)
        page.repair.click()
        user.settle()
        assert interpreter() not in (None, str(old.python)) and old.python.exists()
        assert worker.alive and training.is_alive()
    finally:
        feedback.cancelled.set()
        training.join()
    installer.tidy(installation())
    assert not old.folder.exists() and interpreter() is not None
    page.remove.click()
    user.settle()
    assert not installation().exists and user.panel("setup").isVisible()


def test_an_engine_is_kept_for_another_window_until_that_ends(no_engine):
    old, _ = working_engine(no_engine), working_engine(no_engine)
    program = "import sys; from qgis.PyQt.QtCore import QLockFile; lock = QLockFile(sys.argv[1]); "
    program += "print(lock.tryLock(0), flush=True); input()"
    command = [sys.prefix + "/bin/python", "-c", program, old.folder / "other.lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as window:
        assert window.stdout.readline() == b"True\n"
        installer.tidy(installation())
        assert old.python.exists()
        window.kill()
    installer.tidy(installation())
    assert not old.folder.exists() and interpreter() is not None


@pytest.fixture
def failed_install(tmp_path, monkeypatch):
    """Installs on Linux with a GTX 1080, up to the download. Gives its notices and its error."""
    monkeypatch.setenv("DPBFN_LOCAL_DIR", str(tmp_path))
    monkeypatch.setattr(uv, "site_index", lambda _: {})

    def install(gpu=Card((6, 1), (13, 0)), free_gb=100, **steps):  # noqa: B008
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_gb * 1e9))
        stand_in_for_uv("", 'echo "error: reached $*"; exit 1', **steps)
        events, build = [], choose_build("linux", "x86_64", gpu)
        with pytest.raises(EngineError) as caught:
            installer.install(Engine(), installation(), build, Feedback(events.append))
        return " ".join(one.text for one in events if isinstance(one, Notice)), str(caught.value)

    return install


def test_pytorchs_own_index_is_used_where_it_answers(failed_install):
    notices, error = failed_install(own_index="true")
    assert notices == "" and f"--torch-backend cu126 {VERSIONS}" in error


def test_the_usual_index_comes_with_its_cause_and_its_cost(failed_install):
    notices, error = failed_install()
    assert "could not be read" in notices and "cannot use this computer's GPU" in notices
    assert "reached" in error and "--torch-backend" not in error
    assert "offered no build" in failed_install(own_index=NO_SOLUTION)[0]
    assert "needs 7 GB" in failed_install(gpu=None, free_gb=3)[1]


def test_a_failure_of_every_index_is_not_blamed_on_pytorchs(failed_install):
    notices, error = failed_install(tested=UNREACHABLE)
    assert notices == "" and "Check the connection" in error
    notices, error = failed_install(own_index=NO_SOLUTION, tested=NO_SOLUTION, nearest=NO_SOLUTION)
    assert notices == "" and "no libraries that suit" in error and "connection" not in error


def test_versions_other_than_the_tested_ones_are_named(failed_install):
    older = f"sed -i.old 's/^torch==.*/torch==2.14.0/' {VERSIONS}"
    notices, error = failed_install(tested=NO_SOLUTION, nearest=older)
    assert notices.endswith("these are used: torch 2.14.0.") and "reached" in error


def test_the_options_name_an_interpreter_and_copy_diagnostics(user, imagery, no_engine):
    page = OptionsPage(None, user.dock)
    page.interpreter.setFilePath(no_engine)
    page.apply()
    assert settings.INTERPRETER.get() == no_engine and user.extract() is not None
    page.diagnostics.click()
    user.settle()
    text = QApplication.clipboard().text()
    assert all(word in text for word in ("QGIS 3.", "torch 2.", "Device: ", no_engine))


@pytest.mark.skipif(not os.environ.get("DPBFN_REAL_INSTALL"), reason="downloads gigabytes")
def test_a_real_install(user, imagery, no_engine, truth, questions):
    stages = []
    user.click(user.panel("setup").button)
    user.panel("setup").progress.job.reported.connect(stages.append)
    user.settle(1800)
    assert user.errors() == [] and any("Downloaded" in getattr(s, "stage", "") for s in stages)
    user.extract()
    assert iou(user.mask(), truth) > 0.7
    environment = installation().current
    assert str(environment.python) in {worker.python for worker in user.workers}
    assert (environment.venv / f"lib/python{installation_module.PYTHON_VERSION}").is_dir()
    untested = pins_in(environment.folder / VERSIONS) - pins_in(installation_module.CONSTRAINTS)
    assert all(
        name.startswith(("nvidia-", "cuda-", "triton", "setuptools")) for name, _ in untested
    )
    # Making the client, which connects to nothing yet, is what needs the SOCKS library.
    command = [environment.python, "-c", "import huggingface_hub as hub; hub.get_session()"]
    socks = dict.fromkeys(host.PROXY_NAMES, "socks5h://proxy.test:1080")
    subprocess.run(command, env={**host.environment(), **socks}, check=True)
    OptionsPage(None, user.dock).remove.click()
    user.settle()
    assert not installation().exists and user.panel("setup").isVisible()
