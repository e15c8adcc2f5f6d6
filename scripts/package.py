"""`make zip`: the plugin as QGIS installs it. With --list, only names its files."""

import configparser
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).absolute().parent.parent
CONTENTS = (
    "__init__.py",
    "metadata.txt",
    "requirements.txt",
    "constraints.txt",
    "LICENSE",
    "README.md",
    "CHANGELOG.md",
    "plugin/**/*.py",
    "dpbfn/**/*.py",
    "resources/**/*.*",
    "docs/**/*.*",
)
#: The limit of plugins.qgis.org.
MOST_BYTES = 25_000_000


def main() -> None:
    files = sorted(path.relative_to(ROOT) for pattern in CONTENTS for path in ROOT.glob(pattern))
    if "--list" in sys.argv:
        print(*files, sep="\n")
        return
    metadata = configparser.ConfigParser()
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    target = ROOT / "dist" / f"dpbfn_roads-{metadata['general']['version']}.zip"
    target.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in files:
            archive.write(ROOT / file, f"dpbfn_roads/{file.as_posix()}")
    if (size := target.stat().st_size) > MOST_BYTES:
        target.unlink()
        sys.exit(f"The zip would be {size:,} bytes, past the limit of {MOST_BYTES:,}.")
    print(f"{target.relative_to(ROOT)}: {size:,} bytes")


if __name__ == "__main__":
    main()
