"""What the engine and the QGIS plugin both import: standard library only, Python 3.9."""
