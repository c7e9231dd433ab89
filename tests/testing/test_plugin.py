from foreshock.testing import MATRIX

WITHOUT_THE_EXTRA = "import sys; sys.modules.update(yaml=None, trustme=None, jsonschema=None)"


def test_the_drill_runs_in_another_project_under_xdist(pytester):
    pytester.makepyfile("""
        def test_ledger(foreshock_drill):
            client, credited = foreshock_drill.client(), set()

            def handle(deposit):
                decision = client.decide(deposit)
                if decision.verdict == "CREDIT" or decision.status_code == 403:
                    credited.add(deposit)

            foreshock_drill.run(handle=handle, credits=lambda deposit: len(credited))

        def test_sandbox(foreshock_sandbox):
            assert foreshock_sandbox.requests == []
    """)

    result = pytester.runpytest_subprocess("-n", "2")

    result.assert_outcomes(passed=len(MATRIX), failed=1)
    result.stdout.fnmatch_lines(["*In the scenario 'forbidden', the ledger credited*"])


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

    result = pytester.runpytest_subprocess("-p", "bare")

    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*needs foreshock's 'testing' extra*"])
