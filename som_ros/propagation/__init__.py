"""The paths between two antennas, through a geometry."""
