# The stack with the demo's streams:
# docker compose -f deploy/compose.yaml -f deploy/compose.demo.yaml up --build
services:
  sqmon:
    command: [demo, --listen, "0.0.0.0:9877"]
