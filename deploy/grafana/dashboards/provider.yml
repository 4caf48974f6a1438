apiVersion: 1
providers:
  - name: Belfry
    options: { path: /etc/grafana/provisioning/dashboards }
