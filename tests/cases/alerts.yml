# For `promtool test rules`: a sound host raises no alert, and a sick one raises each.
rule_files: [../../monitoring/prometheus-alerts.yml]
tests:
  - name: sound
    interval: 1m
    input_series:
      - {series: 'up{job="postsift"}', values: 1x90}
      - {series: 'postsift_workers', values: 2x90}
      - {series: 'postsift_messages_total{action="accept",stage="svm"}', values: 0+100x90}
      - {series: 'postsift_messages_total{action="accept",stage="error"}', values: 0x90}
      - {series: 'postsift_step_faults_total', values: 0+1x90}
      - {series: 'postsift_scan_seconds_bucket{le="2.5"}', values: 0+99x90}
      - {series: 'postsift_scan_seconds_bucket{le="10.0"}', values: 0+100x90}
      - {series: 'postsift_scan_seconds_bucket{le="+Inf"}', values: 0+100x90}
      - {series: 'postsift_worker_replacements_total', values: 0x60 1x29}
      - {series: 'postsift_database_failing{database="local"}', values: 0x88 1 1}
      - {series: 'postsift_dropped_verdicts_total', values: 7x90}
      - {series: 'postsift_state_free_bytes', values: 9000000000x90}
      - {series: 'postsift_dns_queries_total', values: 0+100x90}
      - {series: 'postsift_dns_failures_total', values: 0+5x90}
      - {series: 'postsift_quarantine_bytes', values: 500x90}
      - {series: 'postsift_quarantine_limit_bytes', values: 1000x90}
      - {series: 'postsift_quarantine_failures_total', values: 0x90}
      - {series: 'postsift_quarantine_stuck_copies', values: 0x85 1x4}
      - {series: 'postsift_quarantine_untold_copies', values: 0x90}
      - {series: 'postsift_outbound_alerts_total', values: 1x90}
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples: []
  - name: sick
    interval: 1m
    input_series:
      - {series: 'up{job="postsift"}', values: 0x90}
      - {series: 'postsift_workers', values: 0x90}
      - {series: 'postsift_messages_total{action="accept",stage="svm"}', values: 0+100x90}
      - {series: 'postsift_messages_total{action="accept",stage="error"}', values: 0+5x90}
      - {series: 'postsift_step_faults_total', values: 0+50x90}
      - {series: 'postsift_scan_seconds_bucket{le="2.5"}', values: 0+50x90}
      - {series: 'postsift_scan_seconds_bucket{le="10.0"}', values: 0+100x90}
      - {series: 'postsift_scan_seconds_bucket{le="+Inf"}', values: 0+100x90}
      - {series: 'postsift_worker_replacements_total', values: 0+1x90}
      - {series: 'postsift_database_failing{database="local"}', values: 1x90}
      - {series: 'postsift_dropped_verdicts_total', values: 0+1x90}
      - {series: 'postsift_state_free_bytes', values: 1000000x90}
      - {series: 'postsift_dns_queries_total', values: 0+100x90}
      - {series: 'postsift_dns_failures_total', values: 0+90x90}
      - {series: 'postsift_quarantine_bytes', values: 950x90}
      - {series: 'postsift_quarantine_limit_bytes', values: 1000x90}
      - {series: 'postsift_quarantine_failures_total', values: 0+1x90}
      - {series: 'postsift_quarantine_stuck_copies', values: 1x90}
      - {series: 'postsift_quarantine_untold_copies', values: 1x90}
      - {series: 'postsift_outbound_alerts_total', values: 0x85 1x4}
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="PostsiftDown"}', value: 1}
          - {labels: '{alertname="PostsiftScansFail"}', value: 1}
          - {labels: '{alertname="PostsiftStepsFail"}', value: 1}
          - {labels: '{alertname="PostsiftSlow"}', value: 1}
          - {labels: '{alertname="PostsiftWorkersDie"}', value: 1}
          - {labels: '{alertname="PostsiftDatabaseFails"}', value: 1}
          - {labels: '{alertname="PostsiftVerdictsDropped"}', value: 1}
          - {labels: '{alertname="PostsiftDiskNearlyFull"}', value: 1}
          - {labels: '{alertname="PostsiftDnsFails"}', value: 1}
          - {labels: '{alertname="PostsiftQuarantineNearlyFull"}', value: 1}
          - {labels: '{alertname="PostsiftCannotHold"}', value: 1}
          - {labels: '{alertname="PostsiftCopiesStuck"}', value: 1}
          - {labels: '{alertname="PostsiftHeldMailUntold"}', value: 1}
          - {labels: '{alertname="PostsiftLoginMayBeStolen"}', value: 1}
