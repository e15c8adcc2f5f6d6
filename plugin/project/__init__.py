"""What a project stores: its folder, its runs and its corrections."""
