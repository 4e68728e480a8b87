"""Running a workflow in this process, in workers, or as jobs of a scheduler."""
