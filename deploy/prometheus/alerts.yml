# Alerts for spamd. Critical ones mean that mail is waiting; warnings, that it is filtered badly.
# After a change, run: promtool test rules *.test.yml
groups:
  - name: spamd-mail
    rules:
      - alert: SpamdDown
        expr: up{job="spamd"} == 0 or spamd_workers_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: spamd is not filtering, so mail waits
          remedy: Run `spamd doctor` and read the daemon's log.

      - alert: SpamdDeferringMail
        # The second half is for a quiet site, where five deferrals may take hours.
        expr: |
          sum by (instance, reason) (increase(spamd_deferred_total[15m])) >= 5
          or (
            sum by (instance, reason) (increase(spamd_deferred_total[1h])) >= 2
            unless on (instance) increase(spamd_messages_total[1h]) > 0
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: spamd is deferring mail ({{ $labels.reason }})
          remedy: Run `spamd doctor`; the log's "deferred" lines give the cause.

      - alert: SpamdPassingMailUnscored
        expr: sum by (instance, reason) (increase(spamd_unscored_total[1h])) >= 5
        labels: {severity: warning}
        annotations:
          summary: spamd delivers mail without scoring it ({{ $labels.reason }})
          remedy: Run `spamd doctor`, and search the log for "unscored".

      - alert: SpamdRestartingProcesses
        expr: sum by (instance, process) (increase(spamd_restarts_total[1h])) >= 3
        labels: {severity: warning}
        annotations:
          summary: spamd keeps replacing its {{ $labels.process }} process
          remedy: Read the daemon's log, and the kernel's for a lack of memory.

      - alert: SpamdErrors
        expr: sum by (instance, part) (increase(spamd_errors_total[30m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: spamd reports errors outside the mail path ({{ $labels.part }})
          remedy: Run `spamd doctor`, and read the log's lines of level "error".

  - name: spamd-learning
    rules:
      - alert: SpamdUntrained
        expr: spamd_trained == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: spamd is untrained, so it flags nothing
          remedy: Run `spamd doctor`, which says how much spam and ham to teach it.

      - alert: SpamdDatabaseUnavailable
        expr: increase(spamd_errors_total{part="database"}[3m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: spamd's database is missing or down; mail is scored by the last model
          remedy: Run `spamd doctor`, which names the database and the cause.

      - alert: SpamdLearnerStuck
        expr: |
          time() - spamd_learner_success_timestamp_seconds > 600
          or min_over_time(spamd_learn_queue_messages[30m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: spamd is not learning; mail is scored by the last model
          remedy: Run `spamd doctor`, which tries the database.

      - alert: SpamdSpamShareShifted
        # Against the same hours a week ago, since nights and weekends have less ham.
        expr: |
          abs(
            sum by (instance) (increase(spamd_messages_total{verdict="spam"}[6h]))
              / (sum by (instance) (increase(spamd_messages_total[6h])) >= 100)
            -
            sum by (instance) (increase(spamd_messages_total{verdict="spam"}[6h] offset 1w))
              / (sum by (instance) (increase(spamd_messages_total[6h] offset 1w)) >= 100)
          ) > 0.25
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The share of spam is over 25 points away from last week's
          remedy: Look through `spamd history`. If a bad lesson did it, use `spamd undo`.

      - alert: SpamdCorrectionsRising
        # At least five in a day, over 1% of its mail, and over twice the share of the week before.
        expr: |
          (sum by (instance, label) (increase(spamd_corrections_total[1d])) >= 5)
            / on (instance) group_left sum by (instance) (increase(spamd_messages_total[1d]))
            > 0.01
          unless
          sum by (instance, label) (increase(spamd_corrections_total[1d]))
            / on (instance) group_left sum by (instance) (increase(spamd_messages_total[1d]))
          <= 2 * sum by (instance, label) (increase(spamd_corrections_total[1w] offset 1d))
            / on (instance) group_left sum by (instance) (increase(spamd_messages_total[1w] offset 1d))
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Users correct more verdicts to {{ $labels.label }} than before
          remedy: Check `spamd batches` for a bad lesson, and `spamd doctor` for the balance.
