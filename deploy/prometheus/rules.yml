# Alerts for sqmon. docs/alerts.md explains them and holds the runbooks.
#
# Speech comes and goes, so `for:` cannot time a stream's alerts: a pause would either reset the
# timer or run it down on one bad window. Instead a symptom gathers evidence while the reference
# speaks, loses it while the stream speaks without the symptom, and keeps it through a pause.
#
# A histograms-only group counts as one stream, which has no `stream` label.
# Joins use `ignoring`, so that they keep the labels of groups and of scrape targets.
# Each rule reads those above it: keep their order, and keep them in one group.
groups:
  - name: sqmon-streams
    interval: 15s
    rules:
      # What each stream is doing ----------------------------------------------------------------

      - record: sqmon:group:streams
        expr: sqmon_streams unless on (job, instance, group) sqmon_stream_state

      # A stream outlives its series by a little, so that a restart of sqmon resolves nothing.
      - record: sqmon:stream:live
        expr: |
          group without (state) (present_over_time(sqmon_stream_state[2m]))
            unless ignoring (state) sqmon_stream_state{state="ended"} == 1
          or
          group without (state) (max_over_time(sqmon:group:streams{state!="ended"}[2m]) > 0)

      # The range keeps a slow scrape from counting again at every evaluation.
      # A group has a fault when a tenth of its speaking streams have it.
      - record: sqmon:stream:state
        expr: |
          sqmon_stream_state == 1 and present_over_time(sqmon_stream_state[30s])
          or
          sqmon:group:streams{state="scoring"} > 0
          or
          sqmon:group:streams{state=~"muted|no_output|unaligned"}
            / ignoring (state) group_left ()
          sum without (state) (sqmon:group:streams{state=~"scoring|muted|no_output|unaligned"})
            >= 0.1

      # What this evaluation weighs: 1 if the reference spoke for half of the time or more.
      - record: sqmon:stream:talk
        expr: clamp_max(2 * irate(sqmon_speech_seconds_total[2m]), 1) or sqmon:stream:live

      # Streams with a score that the previous evaluation has not seen.
      - record: sqmon:stream:scoring
        expr: |
          group without (state) (sqmon:stream:state{state="scoring"})
            and sqmon:stream:talk > 0
            unless sqmon_score_age_seconds > 15

      # Scores and their baselines ---------------------------------------------------------------
      # STOI can be negative, and `irate` would take a sum that falls for a restart.

      - record: sqmon:stream:score
        labels: {measure: pesq}
        expr: |
          (
            sqmon_pesq_mos
            or idelta(sqmon_window_pesq_mos_sum[2m]) / (idelta(sqmon_window_pesq_mos_count[2m]) > 0)
          ) and ignoring (mode) sqmon:stream:scoring

      - record: sqmon:stream:score
        labels: {measure: stoi}
        expr: |
          (
            sqmon_stoi
            or idelta(sqmon_window_stoi_sum[2m]) / (idelta(sqmon_window_stoi_count[2m]) > 0)
          ) and sqmon:stream:scoring

      # The baseline never falls, so no fault can become it. In order of preference, it is
      # a higher level that the stream has held, its last value, or the median of the first scores.
      - record: sqmon:stream:baseline
        expr: |
          (
            quantile_over_time(0.1, sqmon:stream:score[1h])
              > last_over_time(sqmon:stream:baseline[1h])
              and count_over_time(sqmon:stream:score[1h]) >= 120
            or
            last_over_time(sqmon:stream:baseline[1h])
            or
            quantile_over_time(0.5, sqmon:stream:score[1h])
              and count_over_time(sqmon:stream:score[1h]) >= 8
          ) and ignoring (measure, mode) sqmon:stream:live

      - record: sqmon:stream:drop
        expr: sqmon:stream:baseline - sqmon:stream:score

      # Symptoms: what is wrong at this moment. The thresholds are here. -------------------------
      # A symptom's value is its rank: it explains the lower ones of its stream.

      - record: sqmon:stream:symptom
        expr: |
          6 * group without (state) (label_replace(
            sqmon:stream:state{state=~"muted|no_output|unaligned"}, "reason", "$1", "state", "(.*)"
          ))
          or
          3 * group without (kind) (label_replace(
            sqmon_impairment{kind=~"level|bypassed"} == 1, "reason", "$1", "kind", "(.*)"
          )) and ignoring (reason) sqmon:stream:scoring

      - record: sqmon:stream:symptom
        labels: {reason: dropouts}
        expr: |
          3 * group without (kind) (
            sqmon_impairment{kind="dropouts"} == 1
            or irate(sqmon_dropout_seconds_total[2m]) / irate(sqmon_speech_seconds_total[2m]) > 0.02
          ) and sqmon:stream:scoring

      # An enhancer that improves on a poor input is doing its job, however low it scores.
      - record: sqmon:stream:symptom
        labels: {reason: under_floor}
        expr: |
          4 * group without (measure, mode) (
            sqmon:stream:score{measure="pesq", mode!="wb_c2"} < 2
            or sqmon:stream:score{measure="pesq", mode="wb_c2"} < 2.5
            or sqmon:stream:score{measure="stoi"} < 0.7
          ) unless ignoring (mode) sqmon_pesq_improvement_mos > 0.1
            unless sqmon_stoi_improvement > 0.02

      - record: sqmon:stream:symptom
        labels: {reason: pesq_fell}
        expr: 5 * group without (measure, mode) (sqmon:stream:drop{measure="pesq"} > 0.5)

      - record: sqmon:stream:symptom
        labels: {reason: pesq_dipped}
        expr: 2 * group without (measure, mode) (sqmon:stream:drop{measure="pesq"} > 0.3)

      - record: sqmon:stream:symptom
        labels: {reason: stoi_fell}
        expr: 1 * group without (measure) (sqmon:stream:drop{measure="stoi"} > 0.05)

      # From symptoms to alerts ------------------------------------------------------------------

      # The four cases: the symptom is there; the stream scores without it; one fault state has
      # given way to another; nothing can be told.
      - record: sqmon:stream:evidence
        expr: |
          clamp_max(
            (sqmon:stream:evidence or 0 * sqmon:stream:symptom)
              + ignoring (reason) group_left () sqmon:stream:talk
              and sqmon:stream:symptom
            or
            sqmon:stream:evidence
              - ignoring (reason) group_left () sqmon:stream:talk
              and ignoring (reason) sqmon:stream:scoring
            or
            sqmon:stream:evidence{reason=~"muted|no_output|unaligned"}
              - ignoring (reason) group_left () sqmon:stream:talk
              and ignoring (reason) sqmon:stream:symptom{reason=~"muted|no_output|unaligned"}
            or
            sqmon:stream:evidence and ignoring (reason) sqmon:stream:live,
            4
          ) > 0

      # From the moment that the evidence is full and no higher symptom explains it, until none is
      # left. Inhibition alone would not do: a falling score passes the lower threshold first, and
      # a recovering one leaves it last.
      - record: sqmon:stream:confirmed
        expr: |
          sqmon:stream:confirmed and sqmon:stream:evidence
          or
          sqmon:stream:symptom
            >= ignoring (reason) group_left ()
          max without (reason) (
            sqmon:stream:symptom or sqmon:stream:confirmed and sqmon:stream:evidence
          ) and sqmon:stream:evidence == 4

      - alert: SqmonOutputMuted
        expr: sqmon:stream:confirmed{reason="muted"}
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.stream $labels.group }}: the reference speaks, but the output is dead"
          runbook: docs/alerts.md#sqmonoutputmuted

      - alert: SqmonOutputMissing
        expr: sqmon:stream:confirmed{reason="no_output"}
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.stream $labels.group }}: the reference speaks, but no output arrives"
          runbook: docs/alerts.md#sqmonoutputmissing

      - alert: SqmonAlignmentLost
        expr: sqmon:stream:confirmed{reason="unaligned"}
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.stream $labels.group }}: the output is other speech, or too late"
          runbook: docs/alerts.md#sqmonalignmentlost

      # The impairment is an annotation: as a label, each change of it would be a new alert.
      # `%q` keeps a stream's name a string in the query.
      - alert: SqmonPesqFell
        expr: sqmon:stream:confirmed{reason="pesq_fell"}
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.stream $labels.group }}: PESQ is more than 0.5 under its baseline"
          description: &diagnosis >-
            {{ $stream := printf "job=%q, instance=%q, group=%q, stream=%q"
                 $labels.job $labels.instance $labels.group $labels.stream -}}
            {{ range printf "last_over_time(sqmon:stream:score{%s}[1h])" $stream
                 | query | sortByLabel "measure" -}}
              {{ .Labels.measure | toUpper }} {{ printf "%.2f" .Value -}}
              {{ range printf "sqmon:stream:baseline{%s, measure=%q, mode=%q}"
                   $stream .Labels.measure .Labels.mode | query -}}
                {{ printf " (baseline %.2f)" .Value -}}
              {{ end }}. {{ end -}}
            {{ if $labels.stream }}Impairments:
            {{- range $index, $found := printf "max_over_time(sqmon_impairment{%s}[1m]) == 1" $stream
                  | query | sortByLabel "kind" -}}
              {{ if $index }},{{ end }} {{ $found.Labels.kind -}}
            {{ else }} none found{{ end }}.{{ end }}
          runbook: docs/alerts.md#sqmonpesqfell

      - alert: SqmonQualityUnderFloor
        expr: sqmon:stream:confirmed{reason="under_floor"}
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.stream $labels.group }}: PESQ or STOI is under its floor"
          description: *diagnosis
          runbook: docs/alerts.md#sqmonqualityunderfloor

      - alert: SqmonPesqDipped
        expr: sqmon:stream:confirmed{reason="pesq_dipped"}
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.stream $labels.group }}: PESQ is more than 0.3 under its baseline"
          description: *diagnosis
          runbook: docs/alerts.md#sqmonpesqdipped

      - alert: SqmonStoiFell
        expr: sqmon:stream:confirmed{reason="stoi_fell"}
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.stream $labels.group }}: STOI is more than 0.05 under its baseline"
          description: *diagnosis
          runbook: docs/alerts.md#sqmonstoifell

      - alert: SqmonDropouts
        expr: sqmon:stream:confirmed{reason="dropouts"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }}: parts of the speech are missing from the output"
          description: *diagnosis
          runbook: docs/alerts.md#sqmondropouts

      - alert: SqmonWrongLevel
        expr: sqmon:stream:confirmed{reason="level"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }}: the output is much louder or quieter than the reference"
          description: *diagnosis
          runbook: docs/alerts.md#sqmonwronglevel

      - alert: SqmonEnhancerBypassed
        expr: sqmon:stream:confirmed{reason="bypassed"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }}: the input is noisy and the output is no cleaner"
          description: *diagnosis
          runbook: docs/alerts.md#sqmonenhancerbypassed

  # None of these depends on speech.
  - name: sqmon-monitor
    interval: 15s
    rules:
      - alert: SqmonStreamStalled
        expr: |
          sqmon_stream_state{state="stalled"} == 1
          or
          sqmon:group:streams{state="stalled"}
            / ignoring (state) group_left () sum without (state) (sqmon:group:streams{state!="ended"})
            >= 0.1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.stream $labels.group }}: audio stopped, and the sender did not end it"
          runbook: docs/alerts.md#sqmonstreamstalled

      # `for` outlasts the range, so a single burst raises nothing.
      - alert: SqmonTransportLoss
        expr: |
          max without (role) (
            rate(sqmon_lost_audio_seconds_total[2m])
            / (rate(sqmon_lost_audio_seconds_total[2m]) + rate(sqmon_received_audio_seconds_total[2m]))
          ) > 0.01
          and sqmon:stream:live
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }}: {{ humanizePercentage $value }} of the audio does not reach sqmon"
          runbook: docs/alerts.md#sqmontransportloss

      - alert: SqmonSourceDown
        expr: sqmon_source_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: source {{ $labels.source }} is down"
          runbook: docs/alerts.md#sqmonsourcedown

      - alert: SqmonOverloaded
        expr: |
          group without (reason) (
            sqmon_lag_seconds > 5
            or sqmon_step_stretch_ratio > 1
            or rate(sqmon_windows_skipped_total{reason="overload"}[2m]) > 0
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: sqmon is scoring late, or less often than it should"
          runbook: docs/alerts.md#sqmonoverloaded

      - alert: SqmonScoringErrors
        expr: rate(sqmon_windows_skipped_total{reason="error"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: a measure keeps failing"
          runbook: docs/alerts.md#sqmonscoringerrors

      - alert: SqmonReloadFailed
        expr: sqmon_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the new config was refused, and the old one still runs"
          runbook: docs/alerts.md#sqmonreloadfailed

      - alert: SqmonDown
        expr: |
          up{job=~".*sqmon.*"} == 0
          or
          up == 0 and on (job, instance) present_over_time(sqmon_build_info[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: Prometheus cannot scrape sqmon"
          runbook: docs/alerts.md#sqmondown

      - alert: SqmonAbsent
        expr: absent(up{job=~".*sqmon.*"}) unless on () sqmon_build_info
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no sqmon to scrape
          runbook: docs/alerts.md#sqmonabsent

      - alert: SqmonShardMissing
        expr: |
          max by (job, namespace) (sqmon_shards)
          - count by (job, namespace) (group by (job, namespace, shard) (sqmon_shards))
          > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: no replica serves {{ $value }} of the shards"
          runbook: docs/alerts.md#sqmonshardmissing
