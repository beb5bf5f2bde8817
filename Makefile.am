# One non-recursive build. Each folder adds its own part in a Makefile.inc.
ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/include $(MPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = -std=c11 $(WARNINGS) -pthread
AM_CXXFLAGS = -std=c++17 $(WARNINGS) -pthread

bin_PROGRAMS =
bin_SCRIPTS =
check_PROGRAMS =
check_LTLIBRARIES =
noinst_PROGRAMS =
noinst_LIBRARIES =
BUILT_SOURCES =
CLEANFILES =
SIM_KERNELS =
EXTRA_DIST = README.md autogen.sh scripts/common.sh scripts/coverage scripts/demo scripts/lint \
    scripts/plant-faults scripts/sanitize scripts/test

lib_LTLIBRARIES = libgpumpi_wrap.la
libgpumpi_wrap_la_SOURCES =
nodist_libgpumpi_wrap_la_SOURCES =
libgpumpi_wrap_la_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/src -Isrc
libgpumpi_wrap_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden -ftls-model=initial-exec
# -z defs: a direct reference to libmpi, libcuda or cudart is a link error.
libgpumpi_wrap_la_LDFLAGS = -version-info 0:0:0 -Wl,-z,defs -pthread
libgpumpi_wrap_la_LIBADD = -lunwind -ldl

# Kernels are compiled to a fat binary, which DEFINE_KERNEL (src/device/stream.h) embeds. They do
# not depend on MPI, so `make KERNELS_FROM=TREE` takes them from another build of the same source.
%.fatbin: %.cu
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(if $(KERNELS_FROM),cp '$(KERNELS_FROM)/$@' $@, \
	    $(NVCC) -std=c++17 -O3 $(CUDA_GENCODE) -I$(srcdir)/src -fatbin $< -o $@)

# CUDA sources of tests, examples and benchmarks. A program with nothing else needs -lstdc++.
.cu.$(OBJEXT):
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(NVCC) -std=c++17 -O2 $(CUDA_GENCODE) -I$(srcdir)/include \
	    $(MPI_CPPFLAGS) -DMPICH_SKIP_MPICXX -DOMPI_SKIP_MPICXX -c $< -o $@

include src/core/Makefile.inc
include src/device/Makefile.inc
include src/ptrquery/Makefile.inc
include src/topology/Makefile.inc
include src/datatype/Makefile.inc
include src/staging/Makefile.inc
include src/pipeline/Makefile.inc
include src/p2p/Makefile.inc
include src/coll/Makefile.inc
include src/enqueue/Makefile.inc
include src/rma/Makefile.inc
include src/io/Makefile.inc
include src/intercept/Makefile.inc
include sim/Makefile.inc
include packaging/Makefile.inc
include python/Makefile.inc
include tools/Makefile.inc
include src/dispatch/Makefile.inc
include examples/Makefile.inc
include bench/Makefile.inc
include tests/Makefile.inc
