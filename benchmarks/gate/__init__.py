"""The gate on PostgreSQL."""
