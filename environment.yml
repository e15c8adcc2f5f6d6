# QGIS for running and testing the plugin. It has no torch: the engine lives in .venv.
channels:
  - conda-forge
dependencies:
  - qgis=3.44
  - pip
  - pytest
  - pytest-qt
