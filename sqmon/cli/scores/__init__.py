"""The parts of `sqmon score`: pairing files, scoring them, and reporting."""
