# Bare PCM from GNU Radio: two float streams -> Interleave -> ZMQ PUB Sink, with Pass Tags off.

sources:
  - name: gnuradio
    type: zeromq_pcm
    connect: tcp://127.0.0.1:5556
    rate: 48000
    format: f32le
    channels: 2
    key: ""                     # the sink's Filter Key, if it has one
    streams:
      - {name: fm-link, reference: 1, processed: 2}
