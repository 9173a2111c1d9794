# A whole site to try on one machine: Postfix, spamd, Postgres, Prometheus and Grafana.
# It listens on loopback only and sends no mail out. docs/deployment.md has the steps.

services:
  postfix:
    build:
      context: deploy
      dockerfile: docker/postfix.Dockerfile
      args:
        NETWORK: &network 172.30.25.0/24
        SPAMD: &spamd 172.30.25.250  # an address, since a stopped container has no name
    restart: unless-stopped
    ports: ["127.0.0.1:2525:25"]
    volumes: ["postfix:/var/spool/postfix", "mail:/var/mail"]
    depends_on:
      spamd: {condition: service_healthy}

  spamd:
    build: .
    restart: unless-stopped
    environment:
      SPAMD_DATABASE: postgresql://spamd@postgres/spamd
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      SPAMD_SMTP__NEXT_HOP: postfix:10026
      SPAMD_ALLOWED_NETWORKS: *network
    networks: {default: {ipv4_address: *spamd}}
    ports: ["127.0.0.1:9783:9783"]
    volumes: ["spamd:/var/lib/spamd-filter"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 100s  # to finish the mail in flight
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: spamd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, spamd]
      interval: 5s
      start_period: 60s

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/docker/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/spamd.json
      PROMETHEUS_URL: http://prometheus:9090
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/spamd.json:/etc/grafana/dashboards/spamd.json:ro
      - grafana:/var/lib/grafana

networks:
  default:
    ipam:
      config: [{subnet: *network}]

volumes: {postfix: {}, mail: {}, spamd: {}, postgres: {}, prometheus: {}, grafana: {}}
