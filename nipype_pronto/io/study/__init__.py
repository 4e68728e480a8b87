"""From a table, or from lists, to the samples of a study and their files."""
