# Two pairs on one interface. `sqmon devices` lists the names. Channels count from 1.

sources:
  - name: rack
    type: device
    device: Scarlett 4i4        # words from the name are enough
    rate: 48000
    streams:                    # without this: one stream, with channel 1 against channel 2
      - {name: line-a, reference: 1, processed: 2}
      - {name: line-b, reference: 3, processed: 4}
