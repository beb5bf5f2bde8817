EXTRA_DIST += tests/model/ballot.pml tests/model/check.sh tests/model/handoff.pml tests/model/test_model.py
