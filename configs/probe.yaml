# Watch a codec: sqmon plays speech into a command and scores what comes out. Needs ffmpeg.

sources:
  - name: opus-24k              # also the stream's name
    type: probe
    # There is no shell unless you ask for one. The -probesize and -page_duration options
    # keep ffmpeg from holding back two seconds of audio.
    command:
      - sh
      - -c
      - >-
        ffmpeg -v error -probesize 32 -f s16le -ar 16000 -ac 1 -i -
        -c:a libopus -b:a 24k -page_duration 20000 -f ogg - |
        ffmpeg -v error -probesize 32 -f ogg -i - -f s16le -ar 16000 -
    rate: 16000                 # mono s16le, in and out
    # speech: [recordings/]     # your own files or folders, in place of the bundled speech
