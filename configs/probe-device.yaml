# Watch hardware: sqmon plays speech out of one jack and scores what returns on another.

sources:
  - name: desk-phone
    type: probe
    play: {device: Scarlett, channel: 1}
    record: {device: Scarlett, channel: 2}
    rate: 48000                 # one that the playing device supports

defaults:
  remove_gain: true             # an analogue loop has an arbitrary level
