# One installation is one `job`, whose name contains "belfry". docs/operations.md has a runbook for each alert.
# Every node reports the whole installation's backlog, so the rules take its maximum over the nodes.
groups:
  - name: belfry
    rules:
      - alert: BelfryNodeDown
        expr: up{job=~".*belfry.*"} == 0 or absent(up{job=~".*belfry.*"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ or $labels.instance "Belfry" }} cannot be scraped'

      - alert: BelfryDatabaseDown
        expr: belfry_dependency_up{dependency="database"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use the database, and accepts no messages"

      - alert: BelfryDependencyDown
        expr: min by (job, dependency) (belfry_dependency_up{dependency!="database"}) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A node cannot reach {{ $labels.dependency }}"

      - alert: BelfryOverloaded
        expr: sum by (job) (rate(belfry_intake_messages_total{result="overloaded"}[2m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Intake answers 503

      - alert: BelfryBacklog
        expr: sum by (job) (max by (job, target) (belfry_overdue_deliveries)) > 1000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanize }} deliveries are overdue"

      - alert: BelfrySlowCommits
        expr: histogram_quantile(0.99, sum by (job, le) (rate(belfry_commit_duration_seconds_bucket[5m]))) > 0.2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The p99 of commits is {{ $value | humanizeDuration }}"

      - alert: BelfryManyRetries
        expr: |
          sum by (job, channel) (rate(belfry_attempts_total{outcome=~"throttled|transient|channel_fault"}[5m]))
            / sum by (job, channel) (rate(belfry_attempts_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the attempts on {{ $labels.channel }} need a retry"

      # Cancelled, suppressed and digested deliveries ended as someone meant them to.
      - alert: BelfryLowSuccess
        expr: |
          sum by (job) (rate(belfry_deliveries_finished_total{status="sent"}[1h]))
            / sum by (job) (rate(belfry_deliveries_finished_total{status=~"sent|dead|expired"}[1h])) < 0.999
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last hour's deliveries were sent"

      # New ones only: old ones stay in history until retention ends, and would keep it firing.
      - alert: BelfryDeadLetters
        expr: sum by (job) (increase(belfry_deliveries_finished_total{status="dead"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: There are new dead letters

      - alert: BelfryBreakerOpen
        expr: max by (job, channel) (belfry_channel_health{state="open"}) == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The breaker of {{ $labels.channel }} is open"

      - alert: BelfryIndexLag
        expr: max by (job) (belfry_index_lag_seconds) > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The search index is {{ $value | humanizeDuration }} behind"
