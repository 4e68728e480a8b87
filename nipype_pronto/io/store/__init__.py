"""From sample files to the feature store, and the records that pass between steps."""
