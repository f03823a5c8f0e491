"""Live scoring of one stream, with no socket, thread or clock."""
