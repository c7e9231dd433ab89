"""The gate's suite again, on Django's store. `make test` runs it once, on SQLAlchemy's."""


def pytest_itemcollected(item):
    item.add_marker("slow")
