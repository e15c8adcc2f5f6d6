"""The editor's tools on the map."""
