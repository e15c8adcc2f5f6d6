"""Setting up the engine. Other platforms' decisions are tested as plain functions."""

import functools
import hashlib
import http.server
import io
import os
import platform
import sys
import tarfile
import threading
from pathlib import Path

import pytest
from qgis.PyQt.QtNetwork import QNetworkProxy
from qgis.PyQt.QtWidgets import QApplication

from dpbfn_roads.dpbfn.shared.errors import EngineError
from dpbfn_roads.dpbfn.shared.events import Feedback
from dpbfn_roads.plugin import settings
from dpbfn_roads.plugin.gui.options_page import OptionsPage
from dpbfn_roads.plugin.install import installer, uv
from dpbfn_roads.plugin.install.hardware import Gpu, choose_build
from dpbfn_roads.plugin.runtime import host, processes
from dpbfn_roads.plugin.runtime import installation as installation_module
from dpbfn_roads.plugin.runtime.engine import installation
from tests.plugin.driving import iou, wait_for


@pytest.mark.parametrize(
    ("system", "machine", "gpu", "backend", "note"),
    [
        ("win32", "AMD64", None, "cpu", ""),
        ("linux", "x86_64", None, "cpu", ""),
        ("darwin", "arm64", None, None, ""),
        ("win32", "AMD64", Gpu((6, 1), (13, 0)), "cu126", ""),  # GTX 1080, a new driver
        ("win32", "AMD64", Gpu((7, 5), (13, 0)), "cu130", ""),  # RTX 2060
        ("linux", "x86_64", Gpu((8, 6), (12, 4)), "cu126", ""),  # RTX 3090, an older driver
        ("linux", "x86_64", Gpu((12, 0), (13, 1)), "cu130", ""),  # RTX 5090
        ("linux", "x86_64", Gpu((12, 0), (12, 8)), "cpu", "driver is too old"),
        ("win32", "AMD64", Gpu((3, 5), (11, 4)), "cpu", "GPU is too old"),
    ],
)
def test_the_torch_build_follows_the_card_and_its_driver(system, machine, gpu, backend, note):
    build = choose_build(system, machine, gpu)
    assert build.backend == backend and note in build.note and bool(note) == bool(build.note)


def test_an_intel_mac_is_told_what_to_do():
    with pytest.raises(EngineError, match="conda"):
        choose_build("darwin", "x86_64", None)


def test_a_child_on_windows_gets_nothing_of_osgeo4w():
    parent = {
        "Path": r"C:\OSGeo4W\bin;c:\osgeo4w\apps\qgis\bin;C:\Windows;C:\OSGeo4W2",
        "PYTHONHOME": r"C:\OSGeo4W\apps\Python312",
        "PYTHONEXECUTABLE": r"C:\OSGeo4W\bin\python3.exe",
        "PROJ_DATA": "x",
        "GDAL_DRIVER_PATH": "x",
        "PIP_TARGET": "x",
        "SSL_CERT_FILE": r"C:\OSGeo4W\bin\curl-ca-bundle.crt",
        "REQUESTS_CA_BUNDLE": r"C:\Company\ca.pem",
        "SystemRoot": r"C:\Windows",
    }
    assert processes.child_environment(parent, ["C:/OSGeo4W", ""], windows=True) == {
        "Path": r"C:\Windows;C:\OSGeo4W2",
        "REQUESTS_CA_BUNDLE": r"C:\Company\ca.pem",
        "SystemRoot": r"C:\Windows",
        "PROJ_NETWORK": "OFF",
    }
    assert processes.creation_flags(windows=True, low_priority=False) == 0x08000000
    assert processes.creation_flags(windows=False, low_priority=True) == 0


def test_a_system_qgis_does_not_cost_the_child_its_path():
    parent = {"PATH": "/usr/bin:/bin", "LD_LIBRARY_PATH": "/q", "DYLD_FRAMEWORK_PATH": "/q"}
    child = processes.child_environment(parent, ["/usr"], windows=False)
    assert child == {"PATH": "/usr/bin:/bin", "PROJ_NETWORK": "OFF"}


def test_qgiss_proxy_is_passed_on_with_its_password_quoted():
    proxy = QNetworkProxy(QNetworkProxy.ProxyType.HttpProxy, "proxy.test", 8080, "a@b", "p:/#")
    assert host.proxy_variables(proxy)["HTTPS_PROXY"] == "http://a%40b:p%3A%2F%23@proxy.test:8080"
    assert host.proxy_variables(QNetworkProxy()) == {}


def test_programs_and_archives_on_each_platform():
    assert uv.archive_name("win32", "AMD64") == "uv-x86_64-pc-windows-msvc.zip"
    assert uv.archive_name("darwin", "arm64") == "uv-aarch64-apple-darwin.tar.gz"
    assert uv.archive_name("linux", "x86_64") == "uv-x86_64-unknown-linux-gnu.tar.gz"
    assert uv.qgis_python("win32", Path("P"), Path("qgis-bin.exe")) == Path("P/python.exe")
    assert installation_module.python_in(Path("e"), windows=True) == Path("e/Scripts/python.exe")


def test_uvs_archive_is_checked_before_it_is_unpacked(tmp_path):
    name, packed = uv.archive_name(sys.platform, platform.machine()), io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo(f"{name.removesuffix('.tar.gz')}/uv")
        member.size = 5
        archive.addfile(member, io.BytesIO(b"hello"))
    (tmp_path / name).write_bytes(packed.getvalue())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        try:
            (tmp_path / f"{name}.sha256").write_text("0" * 64)
            with pytest.raises(EngineError, match="damaged"):
                uv.download(address, tmp_path / "uv", Feedback())
            assert not (tmp_path / "uv").exists()
            (tmp_path / f"{name}.sha256").write_text(hashlib.sha256(packed.getvalue()).hexdigest())
            uv.download(address, tmp_path / "uv", Feedback())
        finally:
            server.shutdown()
    assert (tmp_path / "uv").read_bytes() == b"hello" and os.access(tmp_path / "uv", os.X_OK)


def test_a_sites_pip_index_is_passed_to_uv(tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text("[global]\nindex-url = https://mirror.test/simple\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    for name in ("PIP_INDEX_URL", "UV_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    assert uv.site_index(Feedback()) == {"UV_DEFAULT_INDEX": "https://mirror.test/simple"}


def test_download_progress_follows_uvs_lines():
    events = []
    follow = installer.DownloadProgress(Feedback(events.append))
    for line in ("Downloading torch (1.5GiB)", "Downloading scipy (512.0MiB)", "Downloaded scipy"):
        follow(line)
    assert events[-1].stage == "Downloaded 512 of 2,048 MB"


@pytest.fixture
def no_engine(user, monkeypatch):
    """As after "Install from ZIP". Gives the path of the Python that the tests usually use."""
    user.settle()
    python = os.environ["DPBFN_PYTHON"]
    monkeypatch.delenv("DPBFN_PYTHON")
    user.change_engine()
    yield python
    user.settle()
    installation().remove()
    monkeypatch.undo()
    user.change_engine()


def stand_in_for_uv(python, pip_install):
    """In place of the downloads: an environment whose Python is the tests' own."""
    managed = installation()
    managed.folder.mkdir(parents=True, exist_ok=True)
    (managed.folder / "uv").write_text(f"""#!/bin/sh
echo "$@" >> "{managed.folder}/calls"
case "$*" in
  *" venv "*) mkdir -p "{managed.python.parent}"
    printf '#!/bin/sh\\nexec "{python}" "$@"\\n' > "{managed.python}"; chmod +x "{managed.python}";;
  *--torch-backend*) exit 2;;
  *) {pip_install};;
esac
""")
    (managed.folder / "uv").chmod(0o700)
    return managed


def test_an_install_counts_only_once_it_is_proven(user, imagery, no_engine, tmp_path, monkeypatch):
    setup, extract = user.panel("setup"), user.button("Extract roads")
    assert "one-time download of about" in setup.text.text() and not extract.isEnabled()

    managed = stand_in_for_uv(no_engine, "echo 'Downloading torch (1GiB)'; exec sleep 60")
    user.click(setup.button)
    wait_for(lambda: "Downloaded 0 of" in setup.progress.label.text())
    user.click(setup.progress.cancel)
    user.settle(5)
    assert managed.python.exists() and not extract.isEnabled()

    stand_in_for_uv(no_engine, "echo 'no route to the index'; exit 1")
    user.click(setup.button)
    user.settle()
    assert "no route to the index" in user.errors()[0] and not extract.isEnabled()

    stand_in_for_uv(sys.prefix + "/bin/python", "true")  # QGIS's Python, which has no torch
    user.click(setup.button)
    user.settle()
    assert "lacks the library" in user.errors()[0] and not extract.isEnabled()

    stand_in_for_uv(no_engine, "true")
    user.click(setup.button)
    user.settle()
    assert not setup.isVisible() and user.extract() is not None

    (tmp_path / "requirements.txt").write_text("a newer plugin's needs")
    monkeypatch.setattr(installation_module, "REQUIREMENTS", tmp_path / "requirements.txt")
    user.change_engine()
    assert setup.button.text() == "Update engine" and not extract.isEnabled()
    (managed.folder / "calls").unlink()
    stand_in_for_uv(no_engine, "exit 1")  # a failed update must not cost the whole engine
    user.click(setup.button)
    user.settle()
    assert user.errors() and not extract.isEnabled()
    stand_in_for_uv(no_engine, "true")
    user.click(setup.button)
    user.settle()
    assert extract.isEnabled() and " venv " not in (managed.folder / "calls").read_text()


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
    assert {worker.python for worker in user.workers} == {str(installation().python)}
    page = OptionsPage(None, user.dock)
    page.remove.click()
    user.settle()
    assert not installation().folder.exists() and user.panel("setup").isVisible()
