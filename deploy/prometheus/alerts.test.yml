# Each test has a daemon that must raise the alert, `bad`, beside those that must not.
rule_files: [alerts.yml]
evaluation_interval: 5m

tests:
  - name: a daemon that stays away is down, one that restarts is not
    interval: 1m
    input_series:
      - series: up{instance="bad", job="spamd"}
        values: 1x4 0x20
      - series: up{instance="restarted", job="spamd"}
        values: 1x9 0 1x14
    alert_rule_test:
      - eval_time: 10m
        alertname: SpamdDown
        exp_alerts:
          - exp_labels: {instance: bad, job: spamd, severity: critical}
            exp_annotations:
              summary: spamd is not filtering, so mail waits
              remedy: Run `spamd doctor` and read the daemon's log.

  - name: a daemon without a worker is down
    interval: 1m
    input_series:
      - series: spamd_workers_ready{instance="bad"}
        values: 0x10
      - series: spamd_workers_ready{instance="good"}
        values: 2x10
    alert_rule_test:
      - eval_time: 10m
        alertname: SpamdDown
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations:
              summary: spamd is not filtering, so mail waits
              remedy: Run `spamd doctor` and read the daemon's log.

  - name: ten deferrals raise an alert, which then ends; two among other mail do not
    interval: 1m
    input_series:
      - series: spamd_deferred_total{instance="bad", reason="next_hop"}
        values: 0x9 10x60
      - series: spamd_messages_total{instance="bad"}
        values: 0+5x70
      - series: spamd_deferred_total{instance="busy", reason="next_hop"}
        values: 0x9 2x60
      - series: spamd_messages_total{instance="busy"}
        values: 0+5x70
    alert_rule_test:
      - eval_time: 15m
        alertname: SpamdDeferringMail
        exp_alerts:
          - exp_labels: {instance: bad, reason: next_hop, severity: critical}
            exp_annotations:
              summary: spamd is deferring mail (next_hop)
              remedy: Run `spamd doctor`; the log's "deferred" lines give the cause.
      - {eval_time: 30m, alertname: SpamdDeferringMail, exp_alerts: []}

  - name: a quiet site that defers all its mail raises an alert
    interval: 1m
    input_series:
      - series: spamd_deferred_total{instance="bad", reason="disk"}
        values: 0x9 1x19 2x30
      - series: spamd_messages_total{instance="bad"}
        values: 7x60
    alert_rule_test:
      - eval_time: 40m
        alertname: SpamdDeferringMail
        exp_alerts:
          - exp_labels: {instance: bad, reason: disk, severity: critical}
            exp_annotations:
              summary: spamd is deferring mail (disk)
              remedy: Run `spamd doctor`; the log's "deferred" lines give the cause.

  - name: a run of unscored mail raises an alert, one message does not
    interval: 1m
    input_series:
      - series: spamd_unscored_total{instance="bad", reason="timeout"}
        values: 0+1x10
      - series: spamd_unscored_total{instance="good", reason="timeout"}
        values: 0x4 1x5
    alert_rule_test:
      - eval_time: 10m
        alertname: SpamdPassingMailUnscored
        exp_alerts:
          - exp_labels: {instance: bad, reason: timeout, severity: warning}
            exp_annotations:
              summary: spamd delivers mail without scoring it (timeout)
              remedy: Run `spamd doctor`, and search the log for "unscored".

  - name: repeated restarts raise an alert, one does not
    interval: 1m
    input_series:
      - series: spamd_restarts_total{instance="bad", process="worker"}
        values: 0+1x10
      - series: spamd_restarts_total{instance="good", process="worker"}
        values: 0x4 1x5
    alert_rule_test:
      - eval_time: 10m
        alertname: SpamdRestartingProcesses
        exp_alerts:
          - exp_labels: {instance: bad, process: worker, severity: warning}
            exp_annotations:
              summary: spamd keeps replacing its worker process
              remedy: Read the daemon's log, and the kernel's for a lack of memory.

  - name: a refused reload raises an alert
    interval: 1m
    input_series:
      - series: spamd_errors_total{instance="bad", part="settings"}
        values: 0x4 1x10
      - series: spamd_errors_total{instance="good", part="settings"}
        values: 0x15
    alert_rule_test:
      - eval_time: 15m
        alertname: SpamdErrors
        exp_alerts:
          - exp_labels: {instance: bad, part: settings, severity: warning}
            exp_annotations:
              summary: spamd reports errors outside the mail path (settings)
              remedy: Run `spamd doctor`, and read the log's lines of level "error".

  - name: a new filter has an hour to be trained
    interval: 5m
    input_series:
      - series: spamd_trained{instance="bad"}
        values: 0x20
      - series: spamd_trained{instance="good"}
        values: 0x5 1x15
    alert_rule_test:
      - {eval_time: 20m, alertname: SpamdUntrained, exp_alerts: []}
      - eval_time: 65m
        alertname: SpamdUntrained
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: spamd is untrained, so it flags nothing
              remedy: Run `spamd doctor`, which says how much spam and ham to teach it.

  - name: a database that stays away is reported, and one that restarts is not
    interval: 1m
    input_series:
      - series: spamd_errors_total{instance="bad", part="database"}
        values: 0+30x15
      - series: spamd_errors_total{instance="good", part="database"}
        values: 0 0 0 0 5x11
    alert_rule_test:
      - eval_time: 15m
        alertname: SpamdDatabaseUnavailable
        exp_alerts:
          - exp_labels: {instance: bad, part: database, severity: warning}
            exp_annotations:
              summary: spamd's database is missing or down; mail is scored by the last model
              remedy: Run `spamd doctor`, which names the database and the cause.

  - name: a learner without a recent success is stuck
    interval: 1m
    input_series:
      - series: spamd_learner_success_timestamp_seconds{instance="bad"}
        values: 0+60x5 300x40
      - series: spamd_learner_success_timestamp_seconds{instance="good"}
        values: 0+60x45
    alert_rule_test:
      - {eval_time: 15m, alertname: SpamdLearnerStuck, exp_alerts: []}
      - eval_time: 35m
        alertname: SpamdLearnerStuck
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: spamd is not learning; mail is scored by the last model
              remedy: Run `spamd doctor`, which tries the database.

  - name: a queue of lessons that never empties means a stuck learner
    interval: 5m
    input_series:
      - series: spamd_learn_queue_messages{instance="bad"}
        values: 0 3x10
      - series: spamd_learn_queue_messages{instance="good"}
        values: 0 3 3 0 3 3 0 3 3 0 3 3
    alert_rule_test:
      - eval_time: 50m
        alertname: SpamdLearnerStuck
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: spamd is not learning; mail is scored by the last model
              remedy: Run `spamd doctor`, which tries the database.
