"""What `refine` learns from a catalog, and how that is applied to each block of events."""
