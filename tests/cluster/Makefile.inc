check_PROGRAMS += tests/cluster/irregular tests/cluster/nccl tests/cluster/scale tests/cluster/wire
tests_cluster_nccl_LDADD = tests/coll/libtrial.a $(TEST_LIBS)
tests_cluster_irregular_LDADD = $(tests_cluster_nccl_LDADD)
tests_cluster_scale_LDADD = $(tests_cluster_nccl_LDADD)
tests_cluster_wire_LDADD = $(tests_cluster_nccl_LDADD)

check_PROGRAMS += tests/cluster/tails

check_PROGRAMS += tests/cluster/making
tests_cluster_making_LDFLAGS = -no-install
tests_cluster_making_LDADD = tests/faults/libcounting.la $(TEST_LIBS)

check_PROGRAMS += tests/cluster/planner
tests_cluster_planner_SOURCES = tests/cluster/planner.c src/coll/algorithm.c src/coll/legs.c \
    src/topology/node_map.c
tests_cluster_planner_CPPFLAGS = $(libgpumpi_wrap_la_CPPFLAGS)
tests_cluster_planner_LDADD = -lm

check_LTLIBRARIES += tests/cluster/libnccl.la
tests_cluster_libnccl_la_SOURCES = tests/cluster/mock_nccl.c
tests_cluster_libnccl_la_LDFLAGS = -version-info 2 -rpath /nowhere

EXTRA_DIST += tests/cluster/test_cluster.py tests/cluster/test_nccl.py tests/cluster/two-namespaces
