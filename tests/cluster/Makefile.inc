check_PROGRAMS += tests/cluster/nccl
tests_cluster_nccl_LDADD = tests/coll/libtrial.a $(TEST_LIBS)

check_LTLIBRARIES += tests/cluster/libnccl.la
tests_cluster_libnccl_la_SOURCES = tests/cluster/mock_nccl.c
tests_cluster_libnccl_la_LDFLAGS = -version-info 2 -rpath /nowhere

EXTRA_DIST += tests/cluster/test_nccl.py
