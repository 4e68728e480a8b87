"""An interior-point solver for multiple kernel learning."""
