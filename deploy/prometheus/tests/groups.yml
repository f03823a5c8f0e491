# Histograms-only groups. Samples are 15 s apart, so "1x19" lasts 5 minutes.
rule_files: [../rules.yml]
evaluation_interval: 15s

tests:
  - name: a tenth of a group in a fault state raises the alert, and one call in a hundred does not
    interval: 15s
    input_series:
      - {series: 'sqmon_streams{group="a", site="x", state="scoring"}', values: 70x9 100x9}
      - {series: 'sqmon_streams{group="a", site="x", state="muted"}', values: 15x9 0x9}
      - {series: 'sqmon_streams{group="a", site="x", state="no_output"}', values: 15x9 0x9}
      - {series: 'sqmon_streams{group="a", site="x", state="stalled"}', values: 20x9 0x9}
      - {series: 'sqmon_streams{group="b", state="scoring"}', values: 99x19}
      - {series: 'sqmon_streams{group="b", state="muted"}', values: 1x19}
      - {series: 'sqmon_streams{group="b", state="stalled"}', values: 1x19}
      - {series: 'sqmon_streams{group="idle", state="scoring"}', values: 0x19}
      - {series: 'sqmon_streams{group="idle", state="muted"}', values: 0x19}
    promql_expr_test:
      - eval_time: 2m
        expr: &alerts count by (alertname, group, stream) (ALERTS{group!=""})
        exp_samples:
          - {labels: '{alertname="SqmonOutputMuted", group="a"}', value: 1}
          - {labels: '{alertname="SqmonOutputMissing", group="a"}', value: 1}
          - {labels: '{alertname="SqmonStreamStalled", group="a"}', value: 1}
      - {eval_time: 3m15s, expr: *alerts}

  - name: a group's mean has a baseline and a floor, and its alerts last through a pause
    interval: 15s
    input_series:
      - {series: 'sqmon_streams{group="a", state="scoring"}', values: 10x19 0x19 10x9}
      - {series: 'sqmon_streams{group="a", state="no_speech"}', values: 0x19 10x19 0x9}
      - {series: 'sqmon_window_pesq_mos_count{group="a"}', values: 0+100x19 1900x19 2000+100x9}
      - {series: 'sqmon_window_pesq_mos_sum{group="a"}', values: 0+440x11 5240+400x7 8040x19 8480+440x9}
      - {series: 'sqmon_streams{group="b", state="scoring"}', values: 10x49}
      - {series: 'sqmon_window_stoi_count{group="b"}', values: 0+100x49}
      - {series: 'sqmon_window_stoi_sum{group="b"}', values: 0+60x39 2438+98x9}
    promql_expr_test:
      - eval_time: 9m
        expr: *alerts
        exp_samples:
          - {labels: '{alertname="SqmonPesqDipped", group="a"}', value: 1}
          - {labels: '{alertname="SqmonQualityUnderFloor", group="b"}', value: 1}
      - {eval_time: 11m, expr: *alerts}

  - name: a group with series for its streams raises no alert of its own
    interval: 15s
    input_series:
      - {series: 'sqmon_streams{group="a", state="muted"}', values: 1x9}
      - {series: 'sqmon_stream_state{group="a", stream="s", state="muted"}', values: 1x9}
    promql_expr_test:
      - eval_time: 2m
        expr: *alerts
        exp_samples: [{labels: '{alertname="SqmonOutputMuted", group="a", stream="s"}', value: 1}]

  - name: a group whose STOI is negative is under the floor
    interval: 15s
    input_series:
      - {series: 'sqmon_streams{group="a", state="scoring"}', values: 10x9}
      - {series: 'sqmon_window_stoi_count{group="a"}', values: 9000+100x9}
      - {series: 'sqmon_window_stoi_sum{group="a"}', values: 8800-2x9}
    promql_expr_test:
      - eval_time: 2m
        expr: *alerts
        exp_samples: [{labels: '{alertname="SqmonQualityUnderFloor", group="a"}', value: 1}]
