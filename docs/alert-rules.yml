# Example Prometheus alert rules. They expect the monitor to be scraped as the job "tauwatch".
# A monitor that stands by reports the same pipeline as the active one, hence `max by (pipeline)`.
groups:
  - name: tauwatch-services
    rules:
      - alert: TauwatchMonitorDown
        # For each pipeline that was scraped in the last day, whether its target now fails or has gone.
        expr: max by (pipeline) (max_over_time(tauwatch_redis_up[1d])) * 0 unless max by (pipeline) (tauwatch_redis_up)
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "No monitor of {{ $labels.pipeline }} answers, so its other rules cannot fire." }
      - alert: TauwatchTargetDown
        expr: up{job="tauwatch"} == 0 or absent(up{job="tauwatch"})
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "A tauwatch target cannot be scraped, or there is none." }
      - alert: TauwatchKafkaAway
        expr: max by (pipeline) (tauwatch_problem{kind="kafka_away"}) > 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.pipeline }} is waiting for Kafka, and scores nothing until it is back." }
      - alert: TauwatchRedisAway
        expr: max by (pipeline) (tauwatch_redis_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.pipeline }} cannot reach Redis, and raises no alerts until it can." }
      - alert: TauwatchStalled
        expr: tauwatch_process_silent_seconds > 60
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "The loop of {{ $labels.instance }} has stopped going round." }
      - alert: TauwatchNoScorer
        expr: max by (pipeline) (tauwatch_workers{role="scorer"}) == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "Nothing is scoring {{ $labels.pipeline }}." }
      - alert: TauwatchFallingBehind
        expr: max by (pipeline) (tauwatch_lag_records) > 10000 + 60 * max by (pipeline) (rate(tauwatch_scored_total[5m]))
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The scorers of {{ $labels.pipeline }} are over a minute's work behind." }
      - alert: TauwatchProblem
        expr: max by (pipeline, kind) (tauwatch_problem{kind!~"kafka_away|no_scorer"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.pipeline }} has a problem, {{ $labels.kind }}: see `tauwatch status`." }
      - alert: TauwatchDeadLetters
        expr: max by (pipeline) (delta(tauwatch_dead_letters[15m])) > 0
        labels: { severity: warning }
        annotations: { summary: "Records could not be scored: see `tauwatch dead list`." }
      - alert: TauwatchQueueGrowing
        expr: max by (pipeline) (delta(tauwatch_waiting_alerts[1d])) > 1000
        labels: { severity: warning }
        annotations: { summary: "Alerts come faster than reviewers settle them." }

  # A drift flag is an early notice with nothing to act on, so it has no rule.
  - name: tauwatch-flags
    rules:
      - alert: TauwatchMoveThreshold
        expr: max by (pipeline) (tauwatch_open_flags{kind="refit"}) > 0
        labels: { severity: warning }
        annotations: { summary: "Another threshold would cost less: see `tauwatch threshold show`." }
      - alert: TauwatchRetrain
        expr: max by (pipeline) (tauwatch_open_flags{kind="retrain"}) > 0
        labels: { severity: critical }
        annotations: { summary: "The model of {{ $labels.pipeline }} needs retraining." }
      - alert: TauwatchLabelsStopped
        expr: max by (pipeline) (tauwatch_open_flags{kind="labels_stale"}) > 0
        labels: { severity: warning }
        annotations: { summary: "Labels have stopped arriving in {{ $labels.pipeline }}." }
