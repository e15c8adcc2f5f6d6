"""Background work that the dock and the Processing algorithms share. It knows no widget."""
