"""The gate's rules, with no I/O. Each takes a case as it stands, and returns a `Change`.

What must be true of the books, and what `tests/gate/search` looks for a way to break:

1. A real transfer is booked at most once, unless people vouched that its twin is another.
2. Each credit rests on a recent CREDIT or release, and follows no REJECT for that transfer that
   the gate read or could have read.
3. One person never turns a stop into a credit, buys a fresh screening, or books doubtful money.
4. No delivery is dropped silently.
5. Once faults end, sweeps and actions can book each real transfer, and no loop buys screenings
   without end.

`deliveries` takes deposits in, `answers` applies the service's results, `actions` has the table of
what people may do, and `bookings` says when money moves. They share the transitions in `steps`.
"""
