"""What senders and the monitor share of ZeroMQ: endpoints, CURVE keys and socket options."""
