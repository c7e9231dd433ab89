"""The steps from one schema to the next, which both stores run."""
