"""The gate on PostgreSQL, as a Markdown table. It takes under twelve minutes."""

import argparse
import logging
import os

from benchmarks.gate import costs, distance, peers, scale, stalls

PARTS = {
    "peers": peers.side_by_side,
    "uneven": peers.with_uneven_answers,
    "trips": distance.round_trips,
    "distance": distance.far_database,
    "stalls": stalls.delays,
    "outage": costs.outage,
    "block": costs.block,
    "history": costs.long_history,
    "hash": costs.shared_hash,
    "capped": scale.capped,
    "backlog": scale.backlog,
    "past": scale.past,
    "memory": scale.memory,
    "payout": scale.payout,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gate", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    chosen = parser.parse_args().parts or list(PARTS)
    if unknown := [name for name in chosen if name not in PARTS]:
        parser.error(f"{unknown[0]} is none of {', '.join(PARTS)}")
    if not os.environ.get("FORESHOCK_TEST_POSTGRES"):
        parser.error("it needs PostgreSQL: run it through .ci/with-postgres")
    logging.disable()
    print("| Measure | Result |\n|---|---|")
    for name in chosen:
        for label, figures in PARTS[name]():
            print(f"| {label} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
