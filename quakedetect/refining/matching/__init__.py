"""Finding more events by their likeness to the catalog's own."""
