"""The installer's decisions. Those for other platforms are tested as plain functions."""

import functools
import hashlib
import http.server
import io
import os
import platform
import re
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import pytest
from qgis.core import QgsNetworkAccessManager
from qgis.PyQt.QtNetwork import QNetworkProxy

from dpbfn_roads.dpbfn.shared.errors import EngineError
from dpbfn_roads.dpbfn.shared.events import Feedback
from dpbfn_roads.plugin.install import installer, uv
from dpbfn_roads.plugin.install.hardware import Card, choose_build
from dpbfn_roads.plugin.install.libraries import pins_in
from dpbfn_roads.plugin.runtime import host, processes
from dpbfn_roads.plugin.runtime import installation as installation_module


@pytest.mark.parametrize(
    ("system", "machine", "gpu", "backend", "note"),
    [
        ("win32", "AMD64", None, "cpu", ""),
        ("linux", "x86_64", None, "cpu", ""),
        ("darwin", "arm64", None, None, ""),
        ("win32", "AMD64", Card((6, 1), (13, 0)), "cu126", ""),  # GTX 1080, a new driver
        ("win32", "AMD64", Card((7, 5), (13, 0)), "cu132", ""),  # RTX 2060
        ("linux", "x86_64", Card((8, 6), (12, 4)), "cu126", ""),  # RTX 3090, an older driver
        ("linux", "x86_64", Card((12, 0), (13, 1)), "cu132", ""),  # RTX 5090
        ("linux", "x86_64", Card((12, 0), (12, 8)), "cpu", "driver is too old"),
        ("win32", "AMD64", Card((3, 5), (11, 4)), "cpu", "GPU is too old"),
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


@pytest.mark.parametrize(
    ("system", "gpu", "disk_gb", "loses_gpu"),
    [
        ("linux", None, 7, False),
        ("linux", Card((6, 1), (13, 0)), 7, True),
        ("linux", Card((8, 6), (12, 4)), 7, True),
        ("linux", Card((8, 6), (13, 0)), 7, False),
        ("win32", None, 2, False),
        ("win32", Card((8, 6), (13, 0)), 2, True),
    ],
)
def test_the_usual_indexs_build_has_its_own_size_and_notice(system, gpu, disk_gb, loses_gpu):
    spare = choose_build(system, "x86_64", gpu).spare
    assert (spare.backend, spare.disk_gb) == (None, disk_gb)
    assert ("cannot use this computer's GPU" in spare.note) == loses_gpu


def test_uv_on_a_mac_cannot_reach_the_stubs_for_developer_tools(tmp_path, monkeypatch):
    monkeypatch.setattr(uv, "site_index", lambda _: {})
    monkeypatch.setenv("PATH", "/opt/homebrew/bin:/usr/bin:/bin:/usr/bin/")
    with monkeypatch.context() as mac:
        mac.setattr(sys, "platform", "darwin")
        path = uv.environment(tmp_path, tmp_path, Feedback())["PATH"]
    assert path == "/opt/homebrew/bin:/bin"


def test_a_newer_uv_is_fetched_where_an_older_one_lies(tmp_path, monkeypatch):
    monkeypatch.setattr(uv, "_with_pip", lambda folder, _: (folder / "uv").write_text(uv.VERSION))
    for version in ("0.1.0", "0.2.0"):
        monkeypatch.setattr(uv, "VERSION", version)
        assert uv.obtain(tmp_path, Feedback()).read_text() == version


def test_qgiss_proxy_exclusions_are_passed_on(monkeypatch):
    manager = QgsNetworkAccessManager.instance()
    before = QNetworkProxy(manager.fallbackProxy()), manager.excludeList(), manager.noProxyList()
    proxy = QNetworkProxy(QNetworkProxy.ProxyType.Socks5Proxy, "proxy.test", 1080)
    monkeypatch.setenv("NO_PROXY", "own.test")
    monkeypatch.delenv("no_proxy", raising=False)
    manager.setFallbackProxyAndExcludes(proxy, [], ["https://mirror.test:8443/simple", "http://"])
    try:
        child = host.environment()
    finally:
        manager.setFallbackProxyAndExcludes(*before)
    assert child["https_proxy"] == "socks5h://proxy.test:1080"
    assert child["NO_PROXY"] == child["no_proxy"] == "own.test,mirror.test"
    assert host.exclusion_variables(["https://mirror.test"], {}) == {}


def test_the_engine_lies_in_the_local_data_folder(tmp_path, monkeypatch):
    assert Path.home() / ".local" not in host.local_folder().parents  # while the tests run
    monkeypatch.delenv("DPBFN_LOCAL_DIR")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    folder = host.local_folder()
    assert folder in (
        tmp_path / "dpbfn_roads",
        Path.home() / "Library/Application Support/dpbfn_roads",
    )


def test_the_tests_run_with_what_users_get():
    program = "import sys, importlib.metadata as m; print('%d.%d' % sys.version_info[:2], "
    program += "*(f'{one.name}=={one.version}' for one in m.distributions()))"
    command = [os.environ["DPBFN_PYTHON"], "-I", "-c", program]
    python, *installed = subprocess.check_output(command, env=host.environment(), text=True).split()
    assert python == installation_module.PYTHON_VERSION
    pins = pins_in(installation_module.CONSTRAINTS)
    found = {
        tuple(one.lower().replace("_", "-").partition("+")[0].split("==")) for one in installed
    }
    left_free = ("nvidia-", "cuda-", "triton", "pip", "setuptools", "wheel", "dpbfn")
    assert {pin for pin in found - pins if not pin[0].startswith(left_free)} == set()
    wanted = re.findall(r"^[\w-]+", installation_module.REQUIREMENTS.read_text(), re.MULTILINE)
    assert "socksio" in wanted and set(wanted) <= {name for name, _ in pins}
