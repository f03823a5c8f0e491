"""Where live audio comes from: ZeroMQ, sound devices and probes."""
