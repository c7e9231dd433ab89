"""The gate's suite again, on Django's store. `make test` runs it once, on SQLAlchemy's.

The files that test only rules are left out, because they reach no further line of this store.
"""


def pytest_itemcollected(item):
    item.add_marker("slow")
