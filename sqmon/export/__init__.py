"""Where results go: Prometheus, the live page and incident clips."""
