"""Running a model over one station's data."""
