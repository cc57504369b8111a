"""The refine command, and its three steps."""
