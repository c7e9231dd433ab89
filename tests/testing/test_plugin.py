import pytest

from foreshock.testing import MATRIX
from foreshock.testing.stories import STORIES
from tests.support import ROOT

WITHOUT_THE_EXTRA = (
    "import sys; sys.modules.update(yaml=None, trustme=None, jsonschema=None, time_machine=None)"
)
ALL = len(MATRIX) + len(STORIES)
STRICT = ("-W", "error", "-o", "asyncio_default_fixture_loop_scope=function")

DJANGO_MODELS = """
from django.db import models

class Entry(models.Model):
    ref = models.CharField(max_length=64, unique=True)
"""
DJANGO_TEST = """
import pytest
from books.models import Entry
from tests.testing.ledgers import base, hooks_of

class Ledger(base.Ledger):
    def credit(self, row):
        Entry.objects.create(ref=row.deposit.deposit_ref)
        super().credit(row)

    def credits(self, deposit):
        return Entry.objects.filter(ref=deposit.deposit_ref).count()

@pytest.mark.django_db(transaction={transaction})
def test_ledger(foreshock_drill):
    foreshock_drill.run(**hooks_of(Ledger(foreshock_drill)))
"""


@pytest.fixture
def project(pytester, monkeypatch):
    """Another project, which can import our ledgers."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("DJANGO_SETTINGS_MODULE", raising=False)
    return pytester


@pytest.mark.slow
def test_the_drill_runs_under_xdist(project):
    project.makepyfile("""
        from tests.testing.ledgers import base

        class Ledger(base.Ledger):
            def may_credit(self, row, decision):
                return decision.verdict == "CREDIT" or decision.status_code == 504

        def test_ledger(foreshock_drill):
            ledger = Ledger(foreshock_drill)
            foreshock_drill.run(handle=ledger.handle, credits=ledger.credits)

        def test_sandbox(foreshock_sandbox):
            assert foreshock_sandbox.requests == []
    """)

    result = project.runpytest_subprocess("-n", "2", "-rs", *STRICT)

    result.assert_outcomes(passed=ALL - 9, failed=1, skipped=9)
    result.stdout.fnmatch_lines(["*In the scenario 'gateway_timeout', the ledger credited*"])
    result.stdout.fnmatch_lines(["SKIPPED*give run() the hook `redrive`"])


@pytest.mark.slow
def test_the_drill_runs_under_pytest_asyncio(project):
    project.makepyfile("""
        import pytest
        from tests.testing.ledgers import hooks_of, right

        @pytest.mark.asyncio
        async def test_run(foreshock_drill):
            foreshock_drill.run(**hooks_of(right.Async(foreshock_drill)))

        @pytest.mark.asyncio
        async def test_arun(foreshock_drill):
            await foreshock_drill.arun(**hooks_of(right.Async(foreshock_drill)))
    """)

    project.runpytest_subprocess("-n", "2", *STRICT).assert_outcomes(passed=2 * ALL)


@pytest.mark.slow
@pytest.mark.parametrize("transaction", [False, True])
def test_races_run_under_pytest_django_where_the_test_commits(project, transaction):
    project.makepyfile(
        **{"books/__init__": "", "books/models": DJANGO_MODELS},
        settings="""
            INSTALLED_APPS = ["books"]
            DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
            DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3"}}
        """,
        test_it=DJANGO_TEST.format(transaction=transaction),
    )

    chosen = ("-k", "two_workers or crash or due_times or tls")
    result = project.runpytest_subprocess("--ds=settings", *chosen, *STRICT)

    result.assert_outcomes(passed=5 + transaction, skipped=1 - transaction)


def test_without_the_extra_only_the_fixtures_fail_and_they_say_why(pytester):
    pytester.makepyfile(
        bare=WITHOUT_THE_EXTRA,
        test_it="""
            def test_unrelated():
                assert 1 + 1 == 2

            def test_sandbox(foreshock_sandbox):
                assert foreshock_sandbox.url
        """,
    )

    result = pytester.runpytest_subprocess("-p", "bare", "-p", "no:time_machine")

    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*needs foreshock's 'testing' extra*"])
