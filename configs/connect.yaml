# The senders listen and the monitor connects, as a firewall may require:
#   sqmon send reference.wav processed.wav --loop --bind --zmq tcp://127.0.0.1:5878

sources:
  - name: gateways
    type: zeromq
    connect:                    # the source is up while all of these are connected
      - tcp://127.0.0.1:5878
      - tcp://127.0.0.1:5879
