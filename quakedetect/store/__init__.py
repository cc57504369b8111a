"""The state of a catalog folder, and the CSV files published from it."""
