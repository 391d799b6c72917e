"""PyQBMMlib's configuration files: read, run and recorded."""
