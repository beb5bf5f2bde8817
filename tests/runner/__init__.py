"""Launches MPI programs as pytest tests. tests/README.md is the manual."""
