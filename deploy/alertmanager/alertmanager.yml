# Add your pager and your chat to the two receivers. Until then, alerts show only in
# Alertmanager's own page.
route:
  receiver: warnings
  # A fault in a shared codec is one notification, however many streams it reaches.
  group_by: [alertname, job, group]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 4h
  routes:
    - matchers: [severity = critical]
      receiver: pages

receivers:
  - name: pages
    # webhook_configs: [{url: "http://pager.example/hook"}]
  - name: warnings

# One fault, one notification: each alert silences those that it explains.
inhibit_rules:
  - source_matchers: [alertname =~ "SqmonOutputMuted|SqmonOutputMissing|SqmonAlignmentLost"]
    target_matchers: [alertname =~ "SqmonPesqFell|SqmonQualityUnderFloor"]
    equal: &stream [job, instance, group, stream]

  - source_matchers: [alertname = SqmonPesqFell]
    target_matchers: [alertname = SqmonQualityUnderFloor]
    equal: *stream

  # The page names the impairments.
  - source_matchers: [alertname =~ "Sqmon.+", severity = critical, reason != ""]
    target_matchers: [alertname =~ "Sqmon(PesqDipped|StoiFell|Dropouts|WrongLevel|EnhancerBypassed)"]
    equal: *stream

  - source_matchers: [alertname =~ "Sqmon(Dropouts|WrongLevel|EnhancerBypassed)"]
    target_matchers: [alertname =~ "Sqmon(PesqDipped|StoiFell)"]
    equal: *stream

  - source_matchers: [alertname = SqmonPesqDipped]
    target_matchers: [alertname = SqmonStoiFell]
    equal: *stream

  - source_matchers: [alertname = SqmonSourceDown]
    target_matchers: [alertname = SqmonStreamStalled]
    equal: [job, instance]

  - source_matchers: [alertname = SqmonDown]
    target_matchers: [alertname = SqmonShardMissing]
    equal: [job, namespace]
