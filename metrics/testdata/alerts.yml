# Cases for the rules of docs/monitoring.md, as "promtool test rules" reads them.
# In the namespace "ill" every alert has its reason, and in "well" none has.
rule_files: [rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'dueq_up{dueq_namespace="ill", instance="a"}', values: 0x30}
      - {series: 'dueq_up{dueq_namespace="well", instance="a"}', values: 1x30}

      - {series: 'dueq_workers{dueq_namespace="ill", instance="a"}', values: 0x30}
      - {series: 'dueq_workers{dueq_namespace="well", instance="a"}', values: 0x30}
      - {series: 'dueq_workers{dueq_namespace="well", instance="a", executor="search"}', values: 1x30}

      - {series: 'dueq_stalled_workers{dueq_namespace="ill", instance="a"}', values: 0x27 1x3}
      - {series: 'dueq_stalled_workers{dueq_namespace="ill", instance="b"}', values: 0x27 1x3}
      - {series: 'dueq_stalled_workers{dueq_namespace="well", instance="a"}', values: 0x30}

      - {series: 'dueq_abandoned_handlers{dueq_namespace="ill", instance="a"}', values: 0+1x30}
      - {series: 'dueq_abandoned_handlers{dueq_namespace="ill", instance="b"}', values: 0+1x30}
      # These are slow to stop, and then return.
      - {series: 'dueq_abandoned_handlers{dueq_namespace="well", instance="a"}', values: 2x10 0x14 1x4}

      - {series: 'dueq_oldest_due_age_seconds{dueq_namespace="ill", type="job", instance="a"}', values: 0+60x30}
      - {series: 'dueq_oldest_due_age_seconds{dueq_namespace="ill", type="job", instance="b"}', values: 0+60x30}
      - {series: 'dueq_oldest_due_age_seconds{dueq_namespace="well", type="job", instance="a"}', values: 200x30}
      - {series: 'dueq_oldest_due_age_seconds{dueq_namespace="well", type="job", instance="b"}', values: 200x30}

      - {series: 'dueq_recent_attempts{dueq_namespace="ill", type="job", outcome="failed"}', values: 1x30}
      - {series: 'dueq_recent_attempts{dueq_namespace="ill", type="job", outcome="retried"}', values: 50x30}
      - {series: 'dueq_recent_attempts{dueq_namespace="ill", type="job", outcome="completed"}', values: 50x30}
      - {series: 'dueq_recent_attempts{dueq_namespace="well", type="job", outcome="failed"}', values: 0x30}
      - {series: 'dueq_recent_attempts{dueq_namespace="well", type="job", outcome="retried"}', values: 5x30}
      - {series: 'dueq_recent_attempts{dueq_namespace="well", type="job", outcome="completed"}', values: 95x30}
      - {series: 'dueq_recent_attempts{dueq_namespace="well", type="idle", outcome="retried"}', values: 0x30}
      - {series: 'dueq_recent_attempts{dueq_namespace="well", type="idle", outcome="completed"}', values: 0x30}

      - {series: 'dueq_lost_leases_total{dueq_namespace="ill", type="job"}', values: 0x25 1x5}
      - {series: 'dueq_lost_leases_total{dueq_namespace="well", type="job"}', values: 3x30}

      - {series: 'dueq_schedule_next_tick_timestamp_seconds{dueq_namespace="ill", schedule="nightly"}', values: 60x30}
      - {series: 'dueq_schedule_paused{dueq_namespace="ill", schedule="nightly"}', values: 0x30}
      - {series: 'dueq_schedule_next_tick_timestamp_seconds{dueq_namespace="well", schedule="nightly"}', values: 86400x30}
      - {series: 'dueq_schedule_next_tick_timestamp_seconds{dueq_namespace="well", schedule="paused"}', values: 60x30}
      - {series: 'dueq_schedule_paused{dueq_namespace="well", schedule="paused"}', values: 1x30}

      - {series: 'dueq_schedule_unreadable{dueq_namespace="ill", schedule="damaged"}', values: 1x30}
      - {series: 'dueq_schedule_unreadable{dueq_namespace="well", schedule="nightly"}', values: 0x30}

      - {series: 'dueq_outbox_up{dueq_namespace="ill", outbox="orders", instance="a"}', values: 0x30}
      - {series: 'dueq_outbox_up{dueq_namespace="well", outbox="orders", instance="a"}', values: 1x29 0}

      - {series: 'dueq_outbox_oldest_age_seconds{dueq_namespace="ill", outbox="orders", instance="b"}', values: 0+60x30}
      - {series: 'dueq_outbox_oldest_age_seconds{dueq_namespace="ill", outbox="orders", instance="c"}', values: 0+60x30}
      - {series: 'dueq_outbox_oldest_age_seconds{dueq_namespace="well", outbox="orders", instance="a"}', values: 40x30}
      - {series: 'dueq_outbox_oldest_age_seconds{dueq_namespace="well", outbox="orders", instance="b"}', values: 40x30}
      # The row of a long transaction is old as soon as it is committed.
      - {series: 'dueq_outbox_oldest_age_seconds{dueq_namespace="well", outbox="imports", instance="a"}', values: 0x29 900}

      - {series: 'dueq_outbox_parked_rows{dueq_namespace="ill", outbox="orders", instance="b"}', values: 1x30}
      - {series: 'dueq_outbox_parked_rows{dueq_namespace="ill", outbox="orders", instance="c"}', values: 1x30}
      - {series: 'dueq_outbox_parked_rows{dueq_namespace="well", outbox="orders", instance="a"}', values: 0x30}
    promql_expr_test:
      - expr: count by (alertname, dueq_namespace) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="DueqUnreachable", dueq_namespace="ill"}', value: 1}
          - {labels: '{alertname="DueqNoWorker", dueq_namespace="ill"}', value: 1}
          - {labels: '{alertname="DueqWorkerStalled", dueq_namespace="ill"}', value: 1}
          - {labels: '{alertname="DueqHandlersHang", dueq_namespace="ill"}', value: 1}
          - {labels: '{alertname="DueqBacklog", dueq_namespace="ill"}', value: 1}
          - {labels: '{alertname="DueqTasksFailed", dueq_namespace="ill"}', value: 1}
          - {labels: '{alertname="DueqManyRetries", dueq_namespace="ill"}', value: 1}
          - {labels: '{alertname="DueqLeasesLost", dueq_namespace="ill"}', value: 1}
          - {labels: '{alertname="DueqTickOverdue", dueq_namespace="ill"}', value: 1}
          - {labels: '{alertname="DueqScheduleUnreadable", dueq_namespace="ill"}', value: 1}
          - {labels: '{alertname="DueqOutboxUnreadable", dueq_namespace="ill"}', value: 1}
          - {labels: '{alertname="DueqOutboxBacklog", dueq_namespace="ill"}', value: 1}
          - {labels: '{alertname="DueqOutboxRowsParked", dueq_namespace="ill"}', value: 1}
