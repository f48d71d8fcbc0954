"""The parts of the report's HTML page."""
