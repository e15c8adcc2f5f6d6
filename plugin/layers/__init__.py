"""Handing QGIS layers to the engine as files, and styling what comes back."""
