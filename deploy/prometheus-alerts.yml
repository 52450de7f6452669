# For `whasp-inbox serve --metrics`, scraped as the job `whasp-inbox`. Each rule has the name and the
# threshold of an alarm in template.yaml.
groups:
  - name: whasp-inbox
    rules:
      - alert: WhaspInboxDeadRecords
        expr: whasp_inbox_dead_records > 0
        annotations:
          summary: Some events have used up their attempts, so customers may be waiting.
          description: >-
            Run `whasp-inbox status` for the causes, and fix them. Stranded turns then come back by
            themselves; for the others, run `whasp-inbox retry --all`.

      - alert: WhaspInboxUnanswered
        expr: whasp_inbox_unanswered_chats > 0
        annotations:
          summary: A customer has had no answer, and none is on its way.
          description: >-
            Run `whasp-inbox list --unanswered` for who and why. Then answer them, or use
            `retry --unanswered` or `dismiss`.

      - alert: WhaspInboxWaitingForPerson
        expr: whasp_inbox_waiting_for_person > 0
        annotations:
          summary: A chat that was handed off or paused waits for a person.
          description: Read and answer it in `whasp-inbox console`, or with `chat` and `say`.

      - alert: WhaspInboxOldestPending
        expr: whasp_inbox_oldest_pending_seconds > 1200
        annotations:
          summary: An event has been pending for over 20 minutes.
          description: >-
            Run `whasp-inbox list --status pending`. If the events show errors or are stranded, fix the
            agent; if they have no attempts, raise MAX_CONCURRENCY.

      # This rule and the next count the five-minute periods in which a counter rose. `increase` would
      # miss a rise between one period's last scrape and the next one's first.
      - alert: WhaspInboxUnauthorized
        expr: >-
          count_over_time((whasp_inbox_unauthorized_total > whasp_inbox_unauthorized_total offset 5m)[60m:5m])
          >= 3
        annotations:
          summary: Deliveries keep failing the signature check, and whasp destroys them after about eight hours.
          description: Run `whasp-inbox webhook test`, and if that gets 401, `whasp-inbox webhook rotate`.

      - alert: WhaspInboxIngressErrors
        expr: >-
          count_over_time((whasp_inbox_unavailable_total > whasp_inbox_unavailable_total offset 5m)[30m:5m])
          >= 2
        annotations:
          summary: Deliveries keep getting 503, and whasp destroys them after about eight hours.
          description: The log of `serve` has the cause. Check that the file is in place, and its disk has room.

      - alert: WhaspInboxFailedDeliveries
        expr: whasp_inbox_failed_deliveries > 0
        annotations:
          summary: In the last seven days whasp has given up on a delivery, or had no URL for one.
          description: >-
            Run `whasp-inbox webhook deliveries`. For `failed`, fix what whasp was answered; for
            `no_endpoint`, check that the URL is registered.

      - alert: WhaspInboxNumberCritical
        expr: whasp_inbox_numbers_critical > 0
        annotations:
          summary: whasp rates a number's health as critical.
          description: Run `whasp-inbox status` to see which, and send less from it.

      - alert: WhaspInboxMonitorSilent
        expr: up{job="whasp-inbox"} == 0 or absent(up{job="whasp-inbox"})
        for: 15m
        annotations:
          summary: There have been no figures from `serve` for 15 minutes, so the other rules are blind.
          description: Check that it is running with --metrics, and read its log. If it is down, nothing is received.
