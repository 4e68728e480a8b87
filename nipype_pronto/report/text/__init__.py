"""The report's words."""
