apiVersion: 1
providers:
  - name: spamd
    type: file
    options:
      path: /etc/grafana/dashboards/spamd.json
