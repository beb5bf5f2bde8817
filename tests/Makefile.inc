# A test program in one source file needs only a line `check_PROGRAMS += tests/FOLDER/NAME`.
TEST_LIBS = tests/support/libharness.a $(MPI_LIBS) $(CUDART_LIBS) -ldl -lm
LDADD = $(TEST_LIBS)

ARFLAGS = cr
check_LIBRARIES = tests/support/libharness.a
tests_support_libharness_a_SOURCES = tests/support/harness.h tests/support/harness.c \
    tests/support/buffer.c tests/support/memory.h tests/support/memory.c tests/support/stream.c

TEST_PRELOADS = tests/support/libyield.la tests/support/libhostname.la
TEST_PRELOAD_LDFLAGS = -module -avoid-version -rpath /nowhere
check_LTLIBRARIES += $(TEST_PRELOADS)
tests_support_libhostname_la_SOURCES = tests/support/hostname.c
tests_support_libhostname_la_LDFLAGS = $(TEST_PRELOAD_LDFLAGS)
tests_support_libyield_la_SOURCES = tests/support/yield.c
tests_support_libyield_la_LDFLAGS = $(TEST_PRELOAD_LDFLAGS)
tests_support_libyield_la_LIBADD = -ldl

# Tells tests/run which launcher belongs to this build's MPI.
tests/support/mpiexec.path: Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	    command -v $(firstword $(MPICC)) | sed 's|_abi$$||; s|mpicc\([^/]*\)$$|mpiexec\1|' >$@
CLEANFILES += tests/support/mpiexec.path

.PHONY: test-support test-programs
test-support: $(check_LIBRARIES) $(TEST_PRELOADS) tests/support/mpiexec.path
test-programs: all
	$(MAKE) $(AM_MAKEFLAGS) test-support $(check_LTLIBRARIES) $(check_PROGRAMS)

check-local: test-support
	$(PYTHON) $(srcdir)/tests/run --build . $(TESTFLAGS)

EXTRA_DIST += tests/README.md tests/run tests/conftest.py tests/pytest.ini \
    tests/runner/__init__.py tests/runner/execute.py tests/runner/launch.py \
    tests/runner/options.py tests/runner/plugin.py tests/runner/runs.py tests/runner/shell.py \
    tests/support/races.supp \
    tests/support/local-node tests/support/test_support.py \
    tests/launcher/gpumpi-run.sh tests/launcher/test_launcher.py

check_PROGRAMS += tests/support/selftest

include tests/sim/Makefile.inc
include tests/faults/Makefile.inc
include tests/model/Makefile.inc
include tests/tools/Makefile.inc
include tests/p2p/Makefile.inc
include tests/fortran/Makefile.inc
include tests/intercept/Makefile.inc
include tests/io/Makefile.inc
include tests/threads/Makefile.inc
include tests/differential/Makefile.inc
include tests/datatype/Makefile.inc
include tests/memory/Makefile.inc
include tests/rma/Makefile.inc
include tests/coll/Makefile.inc
include tests/enqueue/Makefile.inc
include tests/cluster/Makefile.inc
