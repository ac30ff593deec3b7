"""Measures Sotto beside its peers. scripts/bench runs it; docs/performance.md has the method."""
