"""Wireless InSite's ray-traced paths, joined to a recording of the same scene."""
