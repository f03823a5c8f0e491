# Damage with an alert of its own. Samples are 15 s apart, so "1x19" lasts 5 minutes.
rule_files: [../rules.yml]
evaluation_interval: 15s

tests:
  - name: a lasting impairment warns, and a passing one does not
    interval: 15s
    input_series:
      - {series: 'sqmon_stream_state{stream="a", state="scoring"}', values: 1x19}
      - {series: 'sqmon_impairment{stream="a", kind="dropouts"}', values: 1x9 0x9}
      - {series: 'sqmon_impairment{stream="a", kind="level"}', values: 1x9 0x9}
      - {series: 'sqmon_impairment{stream="a", kind="bypassed"}', values: 1x9 0x9}
      - {series: 'sqmon_stream_state{stream="b", state="scoring"}', values: 1x19}
      - {series: 'sqmon_impairment{stream="b", kind="dropouts"}', values: 0x6 1 1 0x10}
      - {series: 'sqmon_impairment{stream="b", kind="level"}', values: 0x6 1 1 0x10}
      - {series: 'sqmon_impairment{stream="b", kind="bypassed"}', values: 0x6 1 1 0x10}
    promql_expr_test:
      - eval_time: 2m15s
        expr: &alerts count by (alertname, stream) (ALERTS{stream!="", alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="SqmonDropouts", stream="a"}', value: 1}
          - {labels: '{alertname="SqmonWrongLevel", stream="a"}', value: 1}
          - {labels: '{alertname="SqmonEnhancerBypassed", stream="a"}', value: 1}
      - {eval_time: 3m15s, expr: *alerts}

  - name: dropouts between scrapes are found by their counter
    interval: 15s
    input_series:
      - {series: 'sqmon_stream_state{stream="a", state="scoring"}', values: 1x19}
      - {series: 'sqmon_speech_seconds_total{stream="a"}', values: 0+12x19}
      - {series: 'sqmon_dropout_seconds_total{stream="a"}', values: 0+0.3x19}
      - {series: 'sqmon_stream_state{stream="once", state="scoring"}', values: 1x19}
      - {series: 'sqmon_speech_seconds_total{stream="once"}', values: 0+12x19}
      - {series: 'sqmon_dropout_seconds_total{stream="once"}', values: 0x3 3x15}
    promql_expr_test:
      - eval_time: 2m
        expr: *alerts
        exp_samples: [{labels: '{alertname="SqmonDropouts", stream="a"}', value: 1}]

  - name: steady transport loss warns once for both roles, and a burst or an ended call does not
    interval: 15s
    input_series:
      - {series: 'sqmon_stream_state{stream="a", state="no_speech"}', values: 1x39}
      - {series: 'sqmon_received_audio_seconds_total{stream="a", role="reference"}', values: 0+14.7x39}
      - {series: 'sqmon_lost_audio_seconds_total{stream="a", role="reference"}', values: 0+0.3x19 6x19}
      - {series: 'sqmon_received_audio_seconds_total{stream="a", role="processed"}', values: 0+14.7x39}
      - {series: 'sqmon_lost_audio_seconds_total{stream="a", role="processed"}', values: 0+0.3x19 6x19}
      - {series: 'sqmon_stream_state{stream="burst", state="scoring"}', values: 1x39}
      - {series: 'sqmon_received_audio_seconds_total{stream="burst", role="reference"}', values: 0+15x39}
      - {series: 'sqmon_lost_audio_seconds_total{stream="burst", role="reference"}', values: 0x3 10x35}
      - {series: 'sqmon_stream_state{stream="over", state="ended"}', values: 0x9 1x29}
      - {series: 'sqmon_received_audio_seconds_total{stream="over", role="reference"}', values: 0+14x9 126x29}
      - {series: 'sqmon_lost_audio_seconds_total{stream="over", role="reference"}', values: 0+1x9 9x29}
    promql_expr_test:
      - eval_time: 4m15s
        expr: *alerts
        exp_samples: [{labels: '{alertname="SqmonTransportLoss", stream="a"}', value: 1}]
      - {eval_time: 7m, expr: *alerts}
      - {eval_time: 7m, expr: 'present_over_time(ALERTS{stream!="a", stream!="", alertstate="firing"}[1h])'}
