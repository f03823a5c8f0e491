# Prometheus in the Compose stack.
global:
  scrape_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: sqmon
    static_configs:
      - targets: ["sqmon:9877"]
