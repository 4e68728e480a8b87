"""From features to the kernel that a machine sees in one fold."""
