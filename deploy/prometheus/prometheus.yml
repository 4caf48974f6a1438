# For the Compose cluster. Add `alerting:` to have the rules notify someone.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: belfry
    authorization:
      credentials_file: /run/secrets/metrics-token
    dns_sd_configs:
      - names: [belfry]
        type: A
        port: 8080
