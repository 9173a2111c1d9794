# Set PROMETHEUS_URL in Grafana's environment, or write the address here.
apiVersion: 1
datasources:
  - name: Prometheus
    uid: spamd-prometheus
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL
    jsonData:
      timeInterval: 15s
