# Prometheus in compose.yaml.
global:
  scrape_interval: 15s
  evaluation_interval: 1m

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: spamd
    static_configs:
      - targets: ["spamd:9783"]
