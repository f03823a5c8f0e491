# For the Prometheus Operator.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: sqmon
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: sqmon
  podMetricsEndpoints:
    - port: http
      interval: 15s
      relabelings:
        # A pod keeps its name but not its address, and a new `instance` would lose the baselines.
        - {sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance}
