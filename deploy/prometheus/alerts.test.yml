# Each rule fires past its threshold, and stays quiet for a twin just short of it. Series have a value a minute.
rule_files: [alerts.yml]

tests:
  - name: a node that is down
    interval: 1m
    input_series:
      - { series: 'up{job="belfry", instance="a"}', values: 1 0x5 }
      - { series: 'up{job="belfry", instance="restarted"}', values: 1 1 1 0 1 }
      - { series: 'up{job="other", instance="b"}', values: 0x5 }
    alert_rule_test:
      - alertname: BelfryNodeDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: belfry, instance: a, severity: critical }
            exp_annotations: { summary: a cannot be scraped }

  - name: no node is discovered
    alert_rule_test:
      - alertname: BelfryNodeDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: Belfry cannot be scraped }

  - name: only the database is critical
    interval: 1m
    input_series:
      - { series: 'belfry_dependency_up{job="belfry", instance="a", dependency="database"}', values: 0x6 }
      - { series: 'belfry_dependency_up{job="belfry", instance="b", dependency="database"}', values: 1x6 }
      - { series: 'belfry_dependency_up{job="belfry", instance="a", dependency="redis"}', values: 1x6 }
      - { series: 'belfry_dependency_up{job="belfry", instance="b", dependency="redis"}', values: 0x6 }
      - { series: 'belfry_dependency_up{job="belfry", instance="b", dependency="broker"}', values: 1x6 }
    alert_rule_test:
      - alertname: BelfryDatabaseDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: belfry, instance: a, dependency: database, severity: critical }
            exp_annotations: { summary: "a cannot use the database, and accepts no messages" }
      - alertname: BelfryDependencyDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: belfry, dependency: redis, severity: warning }
            exp_annotations: { summary: A node cannot reach redis }

  - name: overload that lasts
    interval: 1m
    input_series:
      - { series: 'belfry_intake_messages_total{job="bad", result="overloaded"}', values: 0+60x7 }
      - { series: 'belfry_intake_messages_total{job="good", result="overloaded"}', values: 0 500x7 }
      - { series: 'belfry_intake_messages_total{job="good", result="rate_limited"}', values: 0+60x7 }
    alert_rule_test:
      - alertname: BelfryOverloaded
        eval_time: 7m
        exp_alerts:
          - exp_labels: { job: bad, severity: critical }
            exp_annotations: { summary: Intake answers 503 }

  - name: a backlog adds up over targets and not over nodes
    interval: 1m
    input_series:
      - { series: 'belfry_overdue_deliveries{job="bad", instance="a", target="channel:x"}', values: 600x6 }
      - { series: 'belfry_overdue_deliveries{job="bad", instance="a", target="route:y"}', values: 401x6 }
      - { series: 'belfry_overdue_deliveries{job="good", instance="a", target="channel:x"}', values: 1000x6 }
      - { series: 'belfry_overdue_deliveries{job="good", instance="b", target="channel:x"}', values: 1000x6 }
    alert_rule_test:
      - { alertname: BelfryBacklog, eval_time: 4m, exp_alerts: [] }
      - alertname: BelfryBacklog
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: bad, severity: warning }
            exp_annotations: { summary: 1.001k deliveries are overdue }

  - name: slow commits
    interval: 1m
    input_series:
      - { series: 'belfry_commit_duration_seconds_bucket{job="bad", le="0.2"}', values: 0+970x12 }
      - { series: 'belfry_commit_duration_seconds_bucket{job="bad", le="0.4"}', values: 0+1000x12 }
      - { series: 'belfry_commit_duration_seconds_bucket{job="bad", le="+Inf"}', values: 0+1000x12 }
      - { series: 'belfry_commit_duration_seconds_bucket{job="good", le="0.2"}', values: 0+991x12 }
      - { series: 'belfry_commit_duration_seconds_bucket{job="good", le="0.4"}', values: 0+1000x12 }
      - { series: 'belfry_commit_duration_seconds_bucket{job="good", le="+Inf"}', values: 0+1000x12 }
    alert_rule_test:
      - alertname: BelfrySlowCommits
        eval_time: 12m
        exp_alerts:
          - exp_labels: { job: bad, severity: warning }
            exp_annotations: { summary: The p99 of commits is 333.3ms }

  - name: retries, of which a rejection is none
    interval: 1m
    input_series:
      - { series: 'belfry_attempts_total{job="belfry", channel="bad", outcome="accepted"}', values: 0+94x12 }
      - { series: 'belfry_attempts_total{job="belfry", channel="bad", outcome="transient"}', values: 0+2x12 }
      - { series: 'belfry_attempts_total{job="belfry", channel="bad", outcome="throttled"}', values: 0+2x12 }
      - { series: 'belfry_attempts_total{job="belfry", channel="bad", outcome="channel_fault"}', values: 0+2x12 }
      - { series: 'belfry_attempts_total{job="belfry", channel="good", outcome="rejected"}', values: 0+96x12 }
      - { series: 'belfry_attempts_total{job="belfry", channel="good", outcome="transient"}', values: 0+4x12 }
      - { series: 'belfry_attempts_total{job="belfry", channel="idle", outcome="transient"}', values: 7x12 }
    alert_rule_test:
      - alertname: BelfryManyRetries
        eval_time: 12m
        exp_alerts:
          - exp_labels: { job: belfry, channel: bad, severity: warning }
            exp_annotations: { summary: 6% of the attempts on bad need a retry }

  - name: success, against which a cancellation does not count
    interval: 1m
    input_series:
      - { series: 'belfry_deliveries_finished_total{job="bad", status="sent"}', values: 0+9988x7 }
      - { series: 'belfry_deliveries_finished_total{job="bad", status="dead"}', values: 0+6x7 }
      - { series: 'belfry_deliveries_finished_total{job="bad", status="expired"}', values: 0+6x7 }
      - { series: 'belfry_deliveries_finished_total{job="good", status="sent"}', values: 0+9991x7 }
      - { series: 'belfry_deliveries_finished_total{job="good", status="dead"}', values: 0+9x7 }
      - { series: 'belfry_deliveries_finished_total{job="good", status="cancelled"}', values: 0+500x7 }
      - { series: 'belfry_deliveries_finished_total{job="idle", status="sent"}', values: 0x7 }
    alert_rule_test:
      - alertname: BelfryLowSuccess
        eval_time: 7m
        exp_alerts:
          - exp_labels: { job: bad, severity: critical }
            exp_annotations: { summary: "99.88% of the last hour's deliveries were sent" }

  - name: one dead letter, and a restart that is none
    interval: 1m
    input_series:
      - { series: 'belfry_deliveries_finished_total{job="bad", status="dead"}', values: 0 0 1x20 }
      - { series: 'belfry_deliveries_finished_total{job="good", status="dead"}', values: 7 7 0x20 }
    alert_rule_test:
      - alertname: BelfryDeadLetters
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: bad, severity: warning }
            exp_annotations: { summary: There are new dead letters }
      - { alertname: BelfryDeadLetters, eval_time: 20m, exp_alerts: [] }

  - name: a breaker that is open on one node
    interval: 1m
    input_series:
      - { series: 'belfry_channel_health{job="belfry", instance="a", channel="bad", state="open"}', values: 1x2 }
      - { series: 'belfry_channel_health{job="belfry", instance="b", channel="bad", state="open"}', values: 0x2 }
      - { series: 'belfry_channel_health{job="belfry", instance="a", channel="slow", state="quarantined"}', values: 1x2 }
    alert_rule_test:
      - alertname: BelfryBreakerOpen
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: belfry, channel: bad, severity: warning }
            exp_annotations: { summary: The breaker of bad is open }

  - name: a search index that is behind
    interval: 1m
    input_series:
      - { series: 'belfry_index_lag_seconds{job="bad"}', values: 90x6 }
      - { series: 'belfry_index_lag_seconds{job="good"}', values: 60x6 }
    alert_rule_test:
      - alertname: BelfryIndexLag
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: bad, severity: warning }
            exp_annotations: { summary: The search index is 1m 30s behind }
