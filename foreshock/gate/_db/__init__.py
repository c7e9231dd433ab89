"""Reading and writing the tables, with SQL that both stores run."""
