"""How many wrong ledgers the drill catches, in a set that it was not tuned on."""
