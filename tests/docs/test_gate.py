import re
import subprocess
import sys

from foreshock.cli.gate import COMMANDS
from foreshock.gate import Case, Gate
from tests.support import run_python
from tests.support.docs import PAGES, blocks

PAGE = "docs/gate.md"


def test_the_examples_run(tmp_path, run_console_blocks):
    module, *steps = blocks(PAGE, "python")
    (tmp_path / "myledger.py").write_text(module)
    program = "\n".join(["from myledger import *", *steps])

    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    run_console_blocks(PAGE)


def test_an_alembic_revision_makes_tables_that_work(tmp_path, database_url, docs_environment):
    setting = re.search(r"`(target_metadata = .*?)`", PAGES[PAGE])[1]
    program = """
        import os, sys
        from pathlib import Path
        import sqlalchemy as sa
        from alembic import command, config
        from foreshock import Client, Deposit
        from foreshock.gate import Gate
        from foreshock.gate.sqlalchemy import SQLAlchemyStore

        folder, url, setting = sys.argv[1:]
        os.chdir(folder)
        command.init(config.Config("alembic.ini"), "migrations")
        env = Path("migrations/env.py")
        names = "from __main__ import sa, SQLAlchemyStore; your_metadata = sa.MetaData(); "
        env.write_text(env.read_text().replace("target_metadata = None", names + setting))
        alembic = config.Config("alembic.ini")
        alembic.set_main_option("sqlalchemy.url", url.replace("%", "%%"))
        command.revision(alembic, autogenerate=True)
        command.upgrade(alembic, "head")
        command.check(alembic)

        client = Client(os.environ["FORESHOCK_BASE_URL"], os.environ["FORESHOCK_API_KEY"])
        gate = Gate(client, SQLAlchemyStore(sa.create_engine(url)), credit=lambda db, deposit: None)
        print(gate.handle(Deposit("a")).state)
    """

    assert run_python(program, str(tmp_path), database_url, setting).endswith("CREDITED")
    (revision,) = (tmp_path / "migrations/versions").glob("*.py")
    assert revision.read_text().count("postgresql_where") >= 3


def test_every_method_field_and_option_is_on_the_page():
    names = [name for kind in (Gate, Case) for name in dir(kind) if not name.startswith("_")]
    options = [opt for each in COMMANDS for p in each.params for opt in p.opts if opt[0] == "-"]

    missing = [name for name in names + options if not re.search(f"[` ]{name}\\b", PAGES[PAGE])]

    assert missing == []
