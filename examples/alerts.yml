# Prometheus alert rules for a fleet of boxes, scraped under the job name "edge-judge".
groups:
  - name: edge-judge
    rules:
      - alert: EdgeJudgeDown
        expr: up{job="edge-judge"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer."}
      - alert: EdgeJudgeWithoutModel
        expr: edge_judge_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} serves no model. Run edge-judge doctor."}
      - alert: EdgeJudgeFallingBack
        expr: >
          sum by (instance) (rate(edge_judge_fallbacks_total[10m]))
          / sum by (instance) (rate(edge_judge_requests_total[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 5% of replies on {{ $labels.instance }} are fallbacks."}
      - alert: EdgeJudgeLate
        expr: increase(edge_judge_late_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has missed a deadline."}
      - alert: EdgeJudgeEscalatingMoreThanTheFleet
        expr: >
          sum by (instance) (rate(edge_judge_decisions_total{decision="escalate"}[1h]))
          / sum by (instance) (rate(edge_judge_decisions_total[1h]))
          > 0.2 + scalar(sum(rate(edge_judge_decisions_total{decision="escalate"}[1h]))
          / sum(rate(edge_judge_decisions_total[1h])))
        for: 1h
        labels: {severity: info}
        annotations: {summary: "{{ $labels.instance }} escalates far more than other boxes."}
      - alert: EdgeJudgeWorkerRestarting
        expr: increase(edge_judge_worker_restarts_total[30m]) > 3
        labels: {severity: warning}
        annotations: {summary: "The worker on {{ $labels.instance }} keeps being replaced."}
      - alert: EdgeJudgeNpuSteppedDown
        expr: edge_judge_npu_stepped_down == 1
        labels: {severity: warning}
        annotations: {summary: "The NPU on {{ $labels.instance }} failed a known answer."}
      - alert: EdgeJudgeNpuHot
        expr: edge_judge_npu_temperature_celsius > 85 or edge_judge_slowdown_ratio > 2
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is hot or slow. Check its cooling."}
      - alert: EdgeJudgeMemoryShort
        expr: edge_judge_memory_bytes / edge_judge_memory_budget_bytes > 0.95
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is near its memory budget."}
      - alert: EdgeJudgeLosingRecords
        expr: increase(edge_judge_log_records_total{outcome="dropped"}[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} drops log records. Check its disk."}
      - alert: EdgeJudgePartFailing
        expr: edge_judge_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.part }} fails on {{ $labels.instance }}. See its status."}
      - alert: EdgeJudgeRemoteDown
        expr: edge_judge_remote_breaker_open == 1
        for: 10m
        labels: {severity: info}
        annotations: {summary: "{{ $labels.instance }} cannot use its remote judge."}
      - alert: EdgeJudgeSnapshotsDoubted
        expr: increase(edge_judge_snapshot_rechecks_total{outcome="disagreed"}[1h]) > 3
        labels: {severity: warning}
        annotations: {summary: "Slower stages contradict snapshots on {{ $labels.instance }}."}
