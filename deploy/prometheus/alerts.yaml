# Prometheus alerts for nodeherd. Every replica reports what is stored, so each rule takes the worst.
groups:
  - name: nodeherd
    rules:
      - alert: NodeherdDown
        expr: absent(up{job="nodeherd"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No nodeherd server can be scraped. If none runs, new Nodes keep the gate taint."}
      - alert: NodeherdServerDown
        expr: up{job="nodeherd"} == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is down, or cannot check the scraper's token with its database."}
      - alert: NodeherdDatabaseDown
        expr: min(nodeherd_database_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: A server cannot read its database.}
      - alert: NodeherdClusterUnreachable
        expr: min by (cluster) (nodeherd_cluster_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.cluster }} cannot be seen or written; run nodeherd doctor."}
      - alert: NodeherdNodesFailing
        expr: max by (cluster) (nodeherd_nodes_out_of_step{reason="failed"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} Nodes of {{ $labels.cluster }} cannot be brought into step; see nodeherd node list."}
      - alert: NodeherdChangeHeld
        expr: max by (cluster, reason) (nodeherd_holds) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A change to {{ $labels.cluster }} is not in force ({{ $labels.reason }}); see nodeherd status."}
      - alert: NodeherdEvictionBlocked
        expr: max by (cluster) (nodeherd_evictions_blocked) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "A disruption budget or an opt-out holds up a drain in {{ $labels.cluster }}; see nodeherd node list."}
      - alert: NodeherdOperationFailed
        expr: max by (cluster, operation) (nodeherd_operation_failed) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.operation }} has stopped in {{ $labels.cluster }}; see nodeherd operation show."}
      - alert: NodeherdQueueStuck
        expr: max by (cluster) (min_over_time(nodeherd_queue_depth[15m])) > 100
        labels: {severity: warning}
        annotations: {summary: "Writes to {{ $labels.cluster }} have been queueing for 15 minutes."}
      - alert: NodeherdDriverErrors
        expr: sum by (driver) (rate(nodeherd_driver_errors_total[10m])) > 0.02
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Calls to {{ $labels.driver }} keep failing; see the log."}
      - alert: NodeherdWebhookSlow
        expr: >-
          histogram_quantile(0.99, sum by (le)
          (rate(nodeherd_http_request_duration_seconds_bucket{route="/admission/{cluster}"}[10m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Nodes wait more than a second for the webhook as they register.}
