"""What is made from a finished catalog: exports, comparisons and status."""
