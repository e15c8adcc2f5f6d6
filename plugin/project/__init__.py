"""What a project stores: its folder, its results and its corrections."""
