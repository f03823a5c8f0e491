"""Moving audio over ZeroMQ: the senders behind `Tap` and `send`, and what sources share."""
