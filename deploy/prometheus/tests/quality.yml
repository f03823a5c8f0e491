# Floors and baselines. Samples are 15 s apart, so "1x19" lasts 5 minutes.
rule_files: [../rules.yml]
evaluation_interval: 15s

tests:
  - name: a drop of 0.3 warns and one of 0.5 pages, until the score is back
    interval: 15s
    input_series:
      - {series: 'sqmon_stream_state{stream="a", state="scoring"}', values: 1x59}
      - {series: 'sqmon_pesq_mos{stream="a", mode="wb"}', values: 4.4x19 4.15x19 4.4x19}
      - {series: 'sqmon_stoi{stream="a"}', values: 0.98x19 0.94x19 0.98x19}
      - {series: 'sqmon_stream_state{stream="b", state="scoring"}', values: 1x59}
      - {series: 'sqmon_pesq_mos{stream="b", mode="wb"}', values: 4.4x19 3.95x19 4.4x19}
      - {series: 'sqmon_stream_state{stream="c", state="scoring"}', values: 1x59}
      - {series: 'sqmon_pesq_mos{stream="c", mode="nb"}', values: 3.7x19 3.15x19 3.7x19}
      - {series: 'sqmon_stream_state{stream="d", state="scoring"}', values: 1x59}
      - {series: 'sqmon_stoi{stream="d"}', values: 0.98x19 0.92x19 0.98x19}
    promql_expr_test:
      - {eval_time: 5m30s, expr: &alerts 'count by (alertname, stream) (ALERTS{stream!=""})'}
      - eval_time: 5m45s
        expr: *alerts
        exp_samples:
          - {labels: '{alertname="SqmonPesqDipped", stream="b"}', value: 1}
          - {labels: '{alertname="SqmonPesqFell", stream="c"}', value: 1}
          - {labels: '{alertname="SqmonStoiFell", stream="d"}', value: 1}
      - {eval_time: 10m45s, expr: *alerts}

  - name: a fall that passes the warning's threshold on its way down and up only pages
    interval: 15s
    input_series:
      - {series: 'sqmon_stream_state{stream="a", state="scoring"}', values: 1x39}
      - {series: 'sqmon_pesq_mos{stream="a", mode="wb"}', values: 4.4x11 4 4 2.9x9 4 4 4.4x13}
      - {series: 'sqmon_stoi{stream="a"}', values: 0.98x11 0.9x13 0.98x13}
      # The talker pauses just before the page, and just before its end.
      - {series: 'sqmon_stream_state{stream="b", state="scoring"}', values: 1x15 0x3 1x7 0x3 1x7}
      - {series: 'sqmon_stream_state{stream="b", state="no_speech"}', values: 0x15 1x3 0x7 1x3 0x7}
      - {series: 'sqmon_pesq_mos{stream="b", mode="wb"}', values: 4.4x11 4 2.9x10 4 4.4x14}
    promql_expr_test:
      - eval_time: 9m45s
        expr: 'count by (alertname, stream) (present_over_time(ALERTS{stream!=""}[1d]))'
        exp_samples:
          - {labels: '{alertname="SqmonPesqFell", stream="a"}', value: 1}
          - {labels: '{alertname="SqmonPesqFell", stream="b"}', value: 1}
      - {eval_time: 9m45s, expr: *alerts}

  - name: a score that wavers at the page's threshold, or recovers only in part, warns
    interval: 15s
    input_series:
      - {series: 'sqmon_stream_state{stream="wavering", state="scoring"}', values: 1x23}
      - series: 'sqmon_pesq_mos{stream="wavering", mode="wb"}'
        values: 4.4x11 3.95 3.85 3.95 3.85 3.95 3.85 3.95 3.85 3.95 3.85 3.95 3.85
      - {series: 'sqmon_stream_state{stream="partly", state="scoring"}', values: 1x23}
      - {series: 'sqmon_pesq_mos{stream="partly", mode="wb"}', values: 4.4x11 2.9x5 4x5}
    promql_expr_test:
      - eval_time: 5m45s
        expr: *alerts
        exp_samples:
          - {labels: '{alertname="SqmonPesqDipped", stream="wavering"}', value: 1}
          - {labels: '{alertname="SqmonPesqDipped", stream="partly"}', value: 1}

  - name: a stream that is bad from its start is under the floor, and a modest codec is not
    interval: 15s
    input_series:
      - {series: 'sqmon_stream_state{stream="noisy", state="scoring"}', values: 1x19}
      - {series: 'sqmon_pesq_mos{stream="noisy", mode="wb"}', values: 1.9x9 4.2x9}
      - {series: 'sqmon_stream_state{stream="noisy-c2", state="scoring"}', values: 1x19}
      - {series: 'sqmon_pesq_mos{stream="noisy-c2", mode="wb_c2"}', values: 2.4x9 4.2x9}
      - {series: 'sqmon_stream_state{stream="garbled", state="scoring"}', values: 1x19}
      - {series: 'sqmon_stoi{stream="garbled"}', values: 0.66x9 0.98x9}
      - {series: 'sqmon_stream_state{stream="vocoder", state="scoring"}', values: 1x19}
      - {series: 'sqmon_pesq_mos{stream="vocoder", mode="nb"}', values: 2.3x19}
      - {series: 'sqmon_stoi{stream="vocoder"}', values: 0.8x19}
      - {series: 'sqmon_stream_state{stream="denoiser", state="scoring"}', values: 1x19}
      - {series: 'sqmon_pesq_mos{stream="denoiser", mode="wb"}', values: 1.7x19}
      - {series: 'sqmon_pesq_improvement_mos{stream="denoiser"}', values: 0.6x19}
    promql_expr_test:
      - eval_time: 2m
        expr: *alerts
        exp_samples:
          - {labels: '{alertname="SqmonQualityUnderFloor", stream="noisy"}', value: 1}
          - {labels: '{alertname="SqmonQualityUnderFloor", stream="noisy-c2"}', value: 1}
          - {labels: '{alertname="SqmonQualityUnderFloor", stream="garbled"}', value: 1}
      - {eval_time: 4m, expr: *alerts}

  - name: an alert and its baseline last through a pause of 90 minutes
    interval: 15s
    input_series:
      - {series: 'sqmon_stream_state{stream="a", state="scoring"}', values: 1x19 0x359 1x39}
      - {series: 'sqmon_stream_state{stream="a", state="no_speech"}', values: 0x19 1x359 0x39}
      - {series: 'sqmon_stoi{stream="a"}', values: 0.98x11 0.85x7 stale _x359 0.85x19 0.98x19}
    promql_expr_test:
      - eval_time: 94m
        expr: *alerts
        exp_samples: &stoi [{labels: '{alertname="SqmonStoiFell", stream="a"}', value: 1}]
      - {eval_time: 99m, expr: *alerts, exp_samples: *stoi}
      - {eval_time: 101m, expr: *alerts}

  - name: the baseline lasts through half an hour without sqmon
    interval: 15s
    input_series:
      - {series: 'sqmon_stream_state{stream="a", state="scoring"}', values: 1x11 stale _x119 1x19}
      - {series: 'sqmon_stoi{stream="a"}', values: 0.98x11 stale _x119 0.85x19}
    promql_expr_test:
      - {eval_time: 34m, expr: *alerts, exp_samples: *stoi}

  - name: one bad window raises nothing, however long it stays
    interval: 15s
    input_series:
      # The call ends on it.
      - {series: 'sqmon_stream_state{stream="a", state="scoring"}', values: 1x11 0x4 stale}
      - {series: 'sqmon_stream_state{stream="a", state="ended"}', values: 0x11 1x4 stale}
      - {series: 'sqmon_pesq_mos{stream="a", mode="wb"}', values: 4.4x10 1.5x5 stale}
      # The step is two minutes.
      - {series: 'sqmon_stream_state{stream="b", state="scoring"}', values: 1x39}
      - {series: 'sqmon_pesq_mos{stream="b", mode="wb"}', values: 4.4x7 1.5x7 4.4x23}
      - {series: 'sqmon_score_age_seconds{stream="b"}', values: 1+15x7 1+15x7 1+15x7 1+15x7 1+15x7}
      # A listener says a word now and then, so the window hardly moves.
      - {series: 'sqmon_stream_state{stream="c", state="scoring"}', values: 1x39}
      - {series: 'sqmon_pesq_mos{stream="c", mode="wb"}', values: 4.4x11 3.5x7 4.4x19}
      - {series: 'sqmon_speech_seconds_total{stream="c"}', values: 0+1x39}
    promql_expr_test:
      - {eval_time: 9m, expr: &ever 'present_over_time(ALERTS{stream!=""}[1d])'}

  - name: a score that wavers at the threshold keeps one alert
    interval: 15s
    input_series:
      - {series: 'sqmon_stream_state{stream="a", state="scoring"}', values: 1x23}
      - {series: 'sqmon_stoi{stream="a"}', values: 0.98x11 0.92x3 0.94 0.94 0.92 0.94 0.92 0.92 0.94 0.92}
    promql_expr_test:
      - eval_time: 5m45s
        expr: count_over_time(ALERTS{stream="a"}[2m10s]) > bool 8
        exp_samples:
          - labels: '{alertname="SqmonStoiFell", alertstate="firing", reason="stoi_fell", severity="warning", stream="a"}'
            value: 1

  - name: each PESQ mode has its own baseline, and new labels start a new one
    interval: 15s
    input_series:
      - {series: 'sqmon_stream_state{stream="a", state="scoring"}', values: 1x39}
      - {series: 'sqmon_pesq_mos{stream="a", mode="wb"}', values: 4.4x19 stale}
      - {series: 'sqmon_pesq_mos{stream="a", mode="nb"}', values: _x20 3.6x19}
      - {series: 'sqmon_stream_state{stream="b", rate="24k", state="scoring"}', values: 1x19 stale}
      - {series: 'sqmon_pesq_mos{stream="b", rate="24k", mode="wb"}', values: 4.4x19 stale}
      - {series: 'sqmon_stream_state{stream="b", rate="8k", state="scoring"}', values: _x20 1x19}
      - {series: 'sqmon_pesq_mos{stream="b", rate="8k", mode="wb"}', values: _x20 3.2x19}
    promql_expr_test:
      - {eval_time: 9m, expr: *ever}

  - name: an alert names the impairments, with like names on other replicas kept apart
    interval: 15s
    input_series:
      - series: 'sqmon_stream_state{job="sqmon", instance="0", group="g", codec="opus", stream="a\"}\\", state="scoring"}'
        values: 1x19
      - series: 'sqmon_pesq_mos{job="sqmon", instance="0", group="g", codec="opus", stream="a\"}\\", mode="wb"}'
        values: 4.4x11 2.4x7
      - series: 'sqmon_stoi{job="sqmon", instance="0", group="g", codec="opus", stream="a\"}\\"}'
        values: 0.99x11 0.96x7
      - series: 'sqmon_impairment{job="sqmon", instance="0", group="g", codec="opus", stream="a\"}\\", kind="noise"}'
        values: 0x11 1x7
      - series: 'sqmon_impairment{job="sqmon", instance="0", group="g", codec="opus", stream="a\"}\\", kind="band_limited"}'
        values: 0x11 1x7
      - series: 'sqmon_impairment{job="sqmon", instance="0", group="g", codec="opus", stream="a\"}\\", kind="clipping"}'
        values: 0x19
      - series: 'sqmon_stream_state{job="sqmon", instance="1", group="g", codec="opus", stream="a\"}\\", state="scoring"}'
        values: 1x19
      - series: 'sqmon_pesq_mos{job="sqmon", instance="1", group="g", codec="opus", stream="a\"}\\", mode="wb"}'
        values: 3x19
      - series: 'sqmon_impairment{job="sqmon", instance="1", group="g", codec="opus", stream="a\"}\\", kind="clipping"}'
        values: 1x19
    alert_rule_test:
      - eval_time: 4m
        alertname: SqmonPesqFell
        exp_alerts:
          - exp_labels:
              {job: sqmon, instance: "0", group: g, codec: opus, stream: 'a"}\', reason: pesq_fell, severity: critical}
            exp_annotations:
              summary: 'a"}\: PESQ is more than 0.5 under its baseline'
              description: "PESQ 2.40 (baseline 4.40). STOI 0.96 (baseline 0.99). Impairments: band_limited, noise."
              runbook: docs/alerts.md#sqmonpesqfell

  - name: the baseline rises to a level that the stream holds, but not to a good spell
    interval: 15s
    input_series:
      - {series: 'sqmon_stream_state{stream="mended", state="scoring"}', values: 1x279}
      - {series: 'sqmon_pesq_mos{stream="mended", mode="wb"}', values: 3x19 4.4x259}
      - {series: 'sqmon_stream_state{stream="spell", state="scoring"}', values: 1x279}
      - {series: 'sqmon_pesq_mos{stream="spell", mode="wb"}', values: 3x119 4.4x79 3x79}
    promql_expr_test:
      - eval_time: 69m
        expr: max by (stream) (round(sqmon:stream:baseline, 0.5))
        exp_samples:
          - {labels: '{stream="mended"}', value: 4.5}
          - {labels: '{stream="spell"}', value: 3}
