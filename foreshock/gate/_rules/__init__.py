"""The gate's rules, with no I/O. Each takes a case as it is stored, and returns a `Change`.

How a case moves
----------------

A *case* is the gate's record of one deposit, and `Row` is its stored form. A new case is HELD, and
is *due*: it is time to ask the screening service about it. A worker *claims* the case, which
reserves it for the length of a *lease*. The worker then asks, and applies the result:

    Result      The case is  What happens next
    ----------  -----------  ---------------------------------------------------------------------
    CREDIT      CREDITED     Nothing. The application's `credit` ran in the same transaction.
    REJECT      REJECTED     The application's `route` books the money to a pool.
    A review    HELD         Operators release, rescreen, reject or void it.
    No verdict  HELD         It becomes due again, and a *sweep* claims it. If asking again can't
                             help, as after a 400, it waits for an operator instead.

CREDITED and REJECTED are final. VOID closes a case with no booking, and two operators can undo it.
`HoldKind` says what an unfinished case waits for, and `actions.ALLOWED` says what operators may do
with each kind. Wherever this text says two operators, the number is the gate's `approvals`.

Each screening of a deposit is a *round*, with an idempotency key of its own. The service saves one
answer for each round, and *replays* it if it is asked again. So asking again in the same round is
free and safe. A new round pays for a new screening, which could give a milder verdict.

Terms
-----

unread
    The gate has sent a request in this round, and has not seen the answer, as after a timeout. The
    service may have saved a REJECT. So the case stays due until a sweep has read the answer, and
    until then neither the case nor a twin of it may be rescreened.
unreadable
    The answer is unread, and the tries to read it have failed for longer than `max_verdict_age`.
    Two operators may now rescreen the case without it, or its money would be stuck for ever.
undated
    The answer is a replay, and the gate never saw the original, so the screening may be of any age.
    The gate never credits an undated or old answer. It asks again in a new round.
late
    A result arrives after its claim has ended, because another worker has claimed the case or
    something else has changed it. The case's `fencing_token` then differs from the claim's. A late
    result can reject a case or hold it for review, but it never credits.
kept
    A sweep has fetched the unread answer of a case that is void or waits for operators. The gate
    saves that answer, and doesn't act on it. A REJECT is different: it rejects an active hold.
twin
    Another case with the same transaction hash that is the same transfer, or is perhaps the same.
    `transfers.likeness` decides that.
in doubt
    The case may have no money of its own: it has a twin, or its ref came again with other fields or
    after a void. No answer of the service ends a doubt. It takes two operators to book such a case.
    Voiding the last of some twins takes two operators too, and the first of them puts it in doubt.
active
    The case is neither void nor in doubt, so the gate assumes that it has real money of its own.

What must be true of the books
------------------------------

`tests/gate/search` looks for a sequence of events that breaks one of these.

1. A real transfer is booked at most once, unless two operators have confirmed that its twin is a
   different transfer.
2. Each credit rests on a recent CREDIT or release, and follows no REJECT for that transfer that
   the gate read or could have read.
3. One operator alone never turns a stop into a credit, gets a new screening, or books money that
   is in doubt.
4. No delivery is dropped silently. It takes two operators to void a case whose twins are all void.
   A twin that is only perhaps the same may be another transfer. While such a twin is not void, one
   operator may be able to void every case of a transfer.
5. Once faults end, sweeps and operators can book every real transfer. They can also do so if a
   fault never ends for one of the transfer's refs. No loop pays for screenings without end.

The second rule has two limits. Two operators who rescreen an unreadable round may skip a REJECT
that nobody has read. Also, the gate may open a round for an undated answer, in which another system
has already asked. If the gate's first request there fails or is late, then that system's older
answer counts as recent.

The modules
-----------

`deliveries` takes deposits in, `answers` applies the service's results, `actions` has the table of
what operators may do, `bookings` says when money moves, and `twins` says what a change does to a
case's twins. They share the steps in `transitions`. A rule is named for what has happened to the
case, as in `received`, `decided` and `acted`.
"""
