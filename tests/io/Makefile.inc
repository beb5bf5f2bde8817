check_PROGRAMS += tests/io/files
EXTRA_DIST += tests/io/test_io.py
