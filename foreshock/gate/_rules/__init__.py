"""The gate's rules, with no I/O. Each takes a case as it is stored, and returns a `Change`.

How a case moves
----------------

A *case* is the gate's record of one deposit. It begins HELD and due. A worker *claims* it, asks the
service, and applies the answer. A CREDIT books it, and a REJECT rejects and routes it. A fault
leaves it due for a later sweep. A review sets it aside for people, who can release, rescreen,
reject or void it. CREDITED and REJECTED are final, and two people can undo VOID.

The service stores one answer for each *round* of a deposit, and *replays* it if it is asked again.
So asking again in the same round is free and safe, and a new round buys a fresh screening.

Terms
-----

unread
    The gate has sent a request in this round, and has not seen the answer. The service may have
    stored a REJECT, so the case stays due, and neither it nor a twin may be rescreened.
unreadable
    The round has been unread through `max_verdict_age` of failed tries. Two people may now pass it.
undated
    The answer is a replay, and the gate never saw the original, so the screening may be of any age.
    An undated or old answer is never credited: the gate asks again in a new round.
late
    A result came after another worker claimed the case, or a person acted on it. A late result can
    stop a case, but never credits it.
kept
    An answer was read for a case that is void or waits for people. It is saved and not acted on,
    except that a REJECT rejects a hold that isn't in doubt.
twin
    Another case that is the same transfer, or is perhaps the same. `transfers` decides that.
in doubt
    The case's money may not exist, or may be a twin's. Only `approvals` people can book it.
stands
    The case is neither void nor in doubt, so the gate takes it for real money of its own.

What must be true of the books
------------------------------

`tests/gate/search` looks for a sequence of events that breaks one of these.

1. A real transfer is booked at most once, unless people vouched that its twin is another.
2. Each credit rests on a recent CREDIT or release, and follows no REJECT for that transfer that
   the gate read or could have read.
3. One person never turns a stop into a credit, buys a fresh screening, or books doubtful money.
4. No delivery is dropped silently.
5. Sweeps and actions can book each real transfer once faults end, and also if a fault never ends
   for one of its refs. No loop buys screenings without end.

The second has two limits. Two people who pass an unreadable round can pass a REJECT that nobody has
read. And if the gate opens a round for an undated answer, and its first request there fails or is
overtaken, then an answer that someone else had got in that round counts as recent.

`deliveries` takes deposits in, `answers` applies the service's results, `actions` has the table of
what people may do, `bookings` says when money moves, and `twins` says what a change does to a
case's twins. They share the steps in `transitions`.
"""
