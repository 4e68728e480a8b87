"""The optimisers behind the machines, and the linear algebra that they share."""
