apiVersion: 1
providers:
  - name: sqmon
    folder: sqmon
    type: file
    options:
      path: /etc/grafana/dashboards
