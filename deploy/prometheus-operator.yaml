# The scrape and the alerts, for the Prometheus Operator. Give both objects the namespace and the
# labels that your Prometheus's scrapeConfigSelector and ruleSelector ask for.
apiVersion: monitoring.coreos.com/v1alpha1
kind: ScrapeConfig
metadata:
  name: apilb
  namespace: monitoring
  labels:
    app.kubernetes.io/name: apilb
spec:
  # Every Node is a target, so one without apilb shows as down. Prometheus must be allowed to list
  # and watch Nodes, and each apilb needs `metrics: 0.0.0.0:9446`.
  kubernetesSDConfigs:
    - role: Node
  relabelings:
    - sourceLabels: [__address__]
      regex: '(.+):\d+'
      targetLabel: __address__
      replacement: '${1}:9446'
    - targetLabel: job
      replacement: apilb
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: apilb
  namespace: monitoring
  labels:
    app.kubernetes.io/name: apilb
# The same as prometheus-alerts.yaml.
spec:
  groups:
    - name: apilb
      rules:
        # As the median node sees it, so that one node's network does not speak for the fleet.
        - record: cluster:apilb_ready_members:median
          expr: >-
            quantile by (cluster) (0.5,
            sum by (cluster, instance) (apilb_backend_up * apilb_backend_member or 0 * apilb_ready))

        - alert: ApilbDown
          expr: up{job="apilb"} == 0
          for: 2m
          labels:
            severity: warning
          annotations:
            summary: 'apilb on {{ $labels.instance }} does not answer scrapes.'
            runbook: docs/monitoring.md#apilbdown

        - alert: ApilbNoUsableBackend
          expr: apilb_ready == 0
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: '{{ $labels.instance }} has no usable API server.'
            runbook: docs/monitoring.md#apilbnousablebackend

        - alert: ApilbApiServerDown
          expr: avg by (cluster, backend) (apilb_backend_up and apilb_backend_member == 1) < 0.5
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: 'Most nodes cannot use the API server {{ $labels.backend }}.'
            runbook: docs/monitoring.md#apilbapiserverdown

        # A dead server soon leaves the Endpoints, and ApilbApiServerDown with it.
        - alert: ApilbTooFewApiServers
          expr: >-
            cluster:apilb_ready_members:median < 2
            and max_over_time(cluster:apilb_ready_members:median[7d]) >= 2
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: 'Ready API servers: {{ $value }}. There is none to fail over to.'
            runbook: docs/monitoring.md#apilbtoofewapiservers

        - alert: ApilbApiServerUnreachable
          expr: >-
            (apilb_backend_up == 0 and apilb_backend_member == 1)
            and on (cluster, backend) avg by (cluster, backend) (apilb_backend_up and apilb_backend_member == 1) >= 0.5
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: '{{ $labels.instance }} cannot use {{ $labels.backend }}, though most nodes can.'
            runbook: docs/monitoring.md#apilbapiserverunreachable

        - alert: ApilbSourceStale
          expr: count by (cluster, source) (apilb_source_synced == 0)
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: 'The source {{ $labels.source }} is failing on {{ $value }} node(s).'
            runbook: docs/monitoring.md#apilbsourcestale

        - alert: ApilbPolicyDrainUnmatched
          expr: count by (cluster) (apilb_policy_unmatched_drains > 0)
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: 'On {{ $value }} node(s), the policy drains something that is no backend.'
            runbook: docs/monitoring.md#apilbpolicydrainunmatched

        - alert: ApilbNoClient
          expr: sum by (cluster, instance) (apilb_backend_clients) == 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: 'Nothing on {{ $labels.instance }} uses apilb.'
            runbook: docs/monitoring.md#apilbnoclient

        - alert: ApilbClientCertificateExpiring
          expr: apilb_client_certificate_expiry_timestamp_seconds - time() < 3 * 86400
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: 'The client certificate of apilb on {{ $labels.instance }} has under 3 days left.'
            runbook: docs/monitoring.md#apilbclientcertificateexpiring

        - alert: ApilbRepeatedCuts
          expr: >-
            sum by (cluster, instance) (changes(apilb_backend_evictions_total{reason=~"down|unready|slow|flapping|dead"}[30m])) >= 4
          labels:
            severity: warning
          annotations:
            summary: '{{ $labels.instance }} keeps cutting connections to failing API servers.'
            runbook: docs/monitoring.md#apilbrepeatedcuts

        - alert: ApilbNearConnectionLimit
          expr: >-
            sum by (cluster, instance) (apilb_backend_connections)
            > 0.8 * max by (cluster, instance) (apilb_connections_limit)
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: '{{ $labels.instance }} is using over 80% of its connection limit.'
            runbook: docs/monitoring.md#apilbnearconnectionlimit

        - alert: ApilbReloadFailed
          expr: apilb_config_reload_failed == 1
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: '{{ $labels.instance }} refused its new settings, and may not start again.'
            runbook: docs/monitoring.md#apilbreloadfailed

        - alert: ApilbStateNotSaved
          expr: increase(apilb_state_write_failures_total[1h]) > 0
          labels:
            severity: warning
          annotations:
            summary: '{{ $labels.instance }} cannot save its list of API servers.'
            runbook: docs/monitoring.md#apilbstatenotsaved

        - alert: ApilbRestarting
          expr: changes(process_start_time_seconds{job="apilb"}[30m]) >= 3
          labels:
            severity: warning
          annotations:
            summary: 'apilb on {{ $labels.instance }} keeps restarting.'
            runbook: docs/monitoring.md#apilbrestarting
