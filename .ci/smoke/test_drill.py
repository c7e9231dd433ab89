def test_the_smallest_right_ledger(foreshock_drill):
    client, verdicts, rounds = foreshock_drill.client(), {}, {}

    def handle(deposit):
        if (deposit.from_address or "").strip() and deposit not in verdicts:
            decision = client.decide(deposit, round=rounds.get(deposit, 0))
            rounds[deposit] = decision.next_round
            if decision.retry_after is None:
                verdicts[deposit] = decision.verdict

    foreshock_drill.run(
        handle=handle, redrive=handle, credits=lambda d: int(verdicts.get(d) == "CREDIT")
    )
