# Sample alert rules for Prometheus. They expect the nodes under a scrape job named `sotto`.
groups:
  - name: sotto
    rules:
      - alert: SottoDown
        expr: up{job="sotto"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The node does not answer. `sotto logs --tail 50` works while it is down."}
      - alert: SottoNotReady
        expr: sotto_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "A module is not running. `sotto status` says why."}
      - alert: SottoLinkDown
        expr: sotto_link_up == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The link to {{ $labels.peer }} is down. `sotto peer ls` says why."}
      - alert: SottoChildRestarts
        expr: increase(sotto_controllers_restarts_total[15m]) + increase(sotto_warden_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations: {summary: "A supervised child keeps ending. See `sotto logs --level error`."}
      - alert: SottoJobsFailing
        expr: increase(sotto_jobs_failed_total[1h]) > 3 and increase(sotto_jobs_failed_total[1h]) > increase(sotto_jobs_succeeded_total[1h])
        labels: {severity: warning}
        annotations: {summary: "Most jobs fail. See `sotto job ls --state Failed`."}
      - alert: SottoApprovalAwaited
        expr: sotto_jobs{phase="AwaitingApproval"} > 0
        for: 4h
        labels: {severity: info}
        annotations: {summary: "A job awaits someone's approval. See `sotto job ls --state AwaitingApproval`."}
      - alert: SottoReplicasQueued
        expr: sotto_replicas{state="queued"} > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Tasks keep waiting for room. `sotto node ls` shows what is in use."}
      - alert: SottoLeftDraining
        expr: sotto_draining == 1
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "The node starts no task until `sotto undrain`."}
      - alert: SottoSlowCommits
        expr: histogram_quantile(0.9, rate(sotto_store_commit_seconds_bucket[10m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The store's disk is slow."}
      - alert: SottoDiskFilling
        expr: sotto_disk_free_bytes / sotto_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Less than a tenth of the store's disk is free."}
      - alert: SottoUnconfined
        expr: sotto_sandbox_info{level="none"} == 1
        labels: {severity: warning}
        annotations: {summary: "Engines run without a sandbox."}
