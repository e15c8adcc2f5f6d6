"""The QGIS side: Python 3.9 syntax, Qt5 and Qt6 alike, and only what every QGIS ships."""
