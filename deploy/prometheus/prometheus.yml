# Scrapes a daemon on this host. The alerts expect the job to be named spamd.
global:
  scrape_interval: 15s
  evaluation_interval: 1m

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: spamd
    static_configs:
      - targets: ["127.0.0.1:9783"]
