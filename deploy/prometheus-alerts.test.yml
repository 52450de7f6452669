# promtool test rules deploy/prometheus-alerts.test.yml
rule_files: [prometheus-alerts.yml]

tests:
  - name: each gauge fires above its threshold, and not at it
    interval: 1m
    input_series:
      - {series: 'up{job="whasp-inbox"}', values: 1 1 1}
      - {series: whasp_inbox_dead_records, values: 0 1 0}
      - {series: whasp_inbox_unanswered_chats, values: 0 1 0}
      - {series: whasp_inbox_waiting_for_person, values: 0 1 0}
      - {series: whasp_inbox_oldest_pending_seconds, values: 1200 1201 0}
      - {series: whasp_inbox_failed_deliveries, values: 0 1 0}
      - {series: whasp_inbox_numbers_critical, values: 0 1 0}
    promql_expr_test:
      - &quiet {eval_time: 0m, expr: 'count(ALERTS{alertstate="firing"}) or vector(0)', exp_samples: [{value: 0}]}
      - {<<: *quiet, eval_time: 1m, exp_samples: [{value: 6}]}
      - {<<: *quiet, eval_time: 2m}

  - name: 401s fire in their third period, however many the first two had, and for an hour from the first
    interval: 1m
    input_series:
      - {series: 'up{job="whasp-inbox"}', values: 1x80}
      - {series: whasp_inbox_unauthorized_total, values: 0x5 500x9 900x9 901x54}
    promql_expr_test:
      - {<<: *quiet, eval_time: 29m}
      - &firing {eval_time: 30m, expr: 'count(ALERTS{alertstate="firing"})', exp_samples: [{value: 1}]}
      - {<<: *firing, eval_time: 69m}
      - {<<: *quiet, eval_time: 71m}

  - name: 503s fire in their second period of half an hour, and a restart is none
    interval: 1m
    input_series:
      - {series: 'up{job="whasp-inbox"}', values: 1x80}
      - {series: whasp_inbox_unavailable_total, values: 0x5 9x9 0x29 1x9 2x24}
    promql_expr_test:
      - {<<: *quiet, eval_time: 25m}
      - {<<: *quiet, eval_time: 59m}
      - {<<: *firing, eval_time: 60m}

  - name: a serve that is down fires after 15 minutes
    interval: 1m
    input_series:
      - {series: 'up{job="whasp-inbox"}', values: 1 0x20}
    promql_expr_test:
      - {<<: *quiet, eval_time: 15m}
      - {<<: *firing, eval_time: 16m}

  - name: so does one that is not scraped at all
    promql_expr_test:
      - {<<: *firing, eval_time: 15m}
