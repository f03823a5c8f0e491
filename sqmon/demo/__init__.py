"""The streams of `sqmon demo`: real speech through real codecs, with scripted faults."""
