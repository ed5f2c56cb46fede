"""Request logs as load testers, servers and tracers write them. Polars is imported when one is read."""
