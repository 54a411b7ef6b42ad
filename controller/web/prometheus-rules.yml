# Rackwatch cannot page about its own death, so let Prometheus do it.
# These rules expect the scrape job to be called rackwatch.
groups:
  - name: rackwatch
    rules:
      - alert: RackwatchDown
        expr: up{job="rackwatch"} == 0 or absent(up{job="rackwatch"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The Rackwatch controller does not answer, so nothing is being watched.
          action: Run `systemctl status rackwatch-controller`, then `rackwatch doctor`.
      - alert: RackwatchStalled
        expr: time() - rackwatch_last_minute_timestamp_seconds > 600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The Rackwatch controller answers, but has stopped scoring minutes.
          action: Run `journalctl -u rackwatch-controller`, then `rackwatch doctor`.
      - alert: RackwatchCannotPage
        expr: rackwatch_outbox_waiting > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Syslog is not taking Rackwatch's lines, so its alerts reach nobody.
          action: Mend the syslog receiver, then run `rackwatch page --test`.
      - alert: RackwatchLosingData
        expr: increase(rackwatch_agent_dropped_summaries_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: The agent of rack {{ $labels.rack }} dropped minutes from a full spool.
          action: Check that agent's disk and its link to the controller.
