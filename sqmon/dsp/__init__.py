"""Signal processing that the measures and the live monitor share."""
