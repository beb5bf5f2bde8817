check_PROGRAMS += tests/tools/traffic tests/tools/passthrough tests/tools/release \
    tests/tools/detours
tests_tools_passthrough_LDFLAGS = -no-install -Wl,--no-as-needed
tests_tools_passthrough_LDADD = tests/tools/libuct_cuda.la $(TEST_LIBS)

check_LTLIBRARIES += tests/tools/libuct_cuda.la tests/tools/libfake_profiler.la \
    tests/tools/libfaulty_mpi.la tests/tools/libmpi_binding.la
tests_tools_libuct_cuda_la_SOURCES = tests/tools/fake_backend.c
tests_tools_libuct_cuda_la_LDFLAGS = -rpath /nowhere
tests_tools_libfake_profiler_la_SOURCES = tests/tools/fake_profiler.c
tests_tools_libfake_profiler_la_LDFLAGS = -module -avoid-version -rpath /nowhere
tests_tools_libfaulty_mpi_la_SOURCES = tests/tools/faulty_mpi.c
tests_tools_libfaulty_mpi_la_LDFLAGS = -module -avoid-version -rpath /nowhere
tests_tools_libfaulty_mpi_la_LIBADD = -ldl
tests_tools_libmpi_binding_la_SOURCES = tests/tools/mpi_binding.c
tests_tools_libmpi_binding_la_LDFLAGS = -module -avoid-version -rpath /nowhere
tests_tools_libmpi_binding_la_LIBADD = $(MPI_LIBS) $(CUDART_LIBS)

EXTRA_DIST += tests/tools/test_tools.py tests/tools/test_bench.py \
    tests/tools/test_installed.py tests/tools/test_check.py tests/tools/test_report.py \
    tests/tools/test_release.py tests/tools/release_functions.txt tests/tools/test_speed.py \
    tests/tools/test_manual.py tests/tools/test_advice.py \
    tests/tools/client/CMakeLists.txt tests/tools/client/hello.c tests/tools/client/hello.f90 \
    tests/tools/client/aware.c tests/tools/client/stream.c
