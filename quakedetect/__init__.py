"""Earthquake catalogs from continuous seismograms."""
