"""Commit, check out and fork running machines."""
