# The first of three replicas. Senders name all three, and each gets a third of the streams.
# The others can share this file:
#   sqmon run configs/shard.yaml --shard 1/3 --listen 127.0.0.1:9878 --zmq tcp://127.0.0.1:5878

shard: 0/3

log:
  format: json
