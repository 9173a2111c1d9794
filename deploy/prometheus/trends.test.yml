# The alerts that look back a week. They are evaluated hourly, or the tests would take long.
rule_files: [alerts.yml]
evaluation_interval: 1h

tests:
  - name: a shifted share of spam raises an alert, unless it rests on little mail
    interval: 1h
    input_series:
      - series: spamd_messages_total{instance="bad", verdict="ham"}
        values: 0+80x176 14100+20x8
      - series: spamd_messages_total{instance="bad", verdict="spam"}
        values: 0+20x176 3600+80x8
      - series: spamd_messages_total{instance="steady", verdict="ham"}
        values: 0+80x185
      - series: spamd_messages_total{instance="steady", verdict="spam"}
        values: 0+20x185
      - series: spamd_messages_total{instance="quiet", verdict="ham"}
        values: 0+4x176 704x8
      - series: spamd_messages_total{instance="quiet", verdict="spam"}
        values: 0x176 4+4x8
    alert_rule_test:
      - {eval_time: 176h, alertname: SpamdSpamShareShifted, exp_alerts: []}
      - eval_time: 184h
        alertname: SpamdSpamShareShifted
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: The share of spam is over 25 points away from last week's
              remedy: Look through `spamd history`. If a bad lesson did it, use `spamd undo`.

  - name: rising corrections raise an alert; steady or rare ones do not
    interval: 1h
    input_series:
      - series: spamd_corrections_total{instance="bad", label="ham"}
        values: 0x168 3+3x24
      - series: spamd_messages_total{instance="bad"}
        values: 0+100x193
      - series: spamd_corrections_total{instance="steady", label="ham"}
        values: 0+3x193
      - series: spamd_messages_total{instance="steady"}
        values: 0+100x193
      - series: spamd_corrections_total{instance="rare", label="ham"}
        values: 0x180 2x12
      - series: spamd_messages_total{instance="rare"}
        values: 0+1x193
    alert_rule_test:
      - {eval_time: 168h, alertname: SpamdCorrectionsRising, exp_alerts: []}
      - eval_time: 192h
        alertname: SpamdCorrectionsRising
        exp_alerts:
          - exp_labels: {instance: bad, label: ham, severity: warning}
            exp_annotations:
              summary: Users correct more verdicts to ham than before
              remedy: Check `spamd batches` for a bad lesson, and `spamd doctor` for the balance.
