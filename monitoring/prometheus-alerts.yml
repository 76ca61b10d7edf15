# Alert rules for Prometheus. They expect the scrape job to be called postsift.
groups:
  - name: postsift
    rules:
      - alert: PostsiftDown
        expr: up{job="postsift"} == 0 or postsift_workers == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} filters no mail. See journalctl -u postsift."
      - alert: PostsiftScansFail
        expr: >
          sum without (action, stage) (rate(postsift_messages_total{stage="error"}[15m]))
          > 0.01 * sum without (action, stage) (rate(postsift_messages_total[15m]))
        for: 20m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of scans fail on {{ $labels.instance }}. See stage=error in the log."
      - alert: PostsiftStepsFail
        expr: >
          rate(postsift_step_faults_total[15m])
          > 0.1 * sum without (action, stage) (rate(postsift_messages_total[15m]))
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "A check fails on over 10% of mail on {{ $labels.instance }}. Is clamd up?"
      - alert: PostsiftSlow
        expr: histogram_quantile(0.95, rate(postsift_scan_seconds_bucket[15m])) > 2.5
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "5% of scans take over 2.5 s on {{ $labels.instance }}."
      - alert: PostsiftWorkersDie
        expr: increase(postsift_worker_replacements_total[1h]) > 3
        labels: {severity: warning}
        annotations:
          summary: "Workers keep dying on {{ $labels.instance }}. See journalctl -u postsift."
      - alert: PostsiftDatabaseFails
        expr: postsift_database_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.database }} database fails on {{ $labels.instance }}."
      - alert: PostsiftVerdictsDropped
        expr: increase(postsift_dropped_verdicts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Verdicts of {{ $labels.instance }} are missing from the history."
      - alert: PostsiftDiskNearlyFull
        expr: postsift_state_free_bytes < 500e6
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Under 500 MB are left for the state folder on {{ $labels.instance }}."
      - alert: PostsiftDnsFails
        expr: rate(postsift_dns_failures_total[15m]) > 0.5 * rate(postsift_dns_queries_total[15m])
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Most DNS queries fail on {{ $labels.instance }}. Run postsift doctor."
      - alert: PostsiftQuarantineNearlyFull
        expr: postsift_quarantine_bytes / (postsift_quarantine_limit_bytes > 0) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The quarantine is over 90% full. Raise quarantine.megabytes."
      - alert: PostsiftCannotHold
        expr: increase(postsift_quarantine_failures_total[15m]) > 0 and postsift_quarantine_limit_bytes > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not hold or split mail. See the MTA's hold queue."
      - alert: PostsiftCopiesStuck
        expr: postsift_quarantine_stuck_copies > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The MTA does not take released or split mail. Run postsift doctor."
      - alert: PostsiftHeldMailUntold
        expr: postsift_quarantine_untold_copies > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Nobody was told of mail held for two days. Run postsift quarantine digest."
      - alert: PostsiftLoginMayBeStolen
        expr: increase(postsift_outbound_alerts_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A login sends like a thief. Run postsift accounts list."
