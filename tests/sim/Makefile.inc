check_PROGRAMS += tests/sim/conformance tests/sim/strictness
EXTRA_DIST += tests/sim/test_sim.py

tests_sim_conformance_SOURCES = tests/sim/conformance.c tests/sim/conformance.h \
    tests/sim/conformance_memory.c tests/sim/conformance_streams.c \
    tests/sim/fixture.c tests/sim/fixture.h
tests_sim_conformance_LDADD = $(TEST_LIBS) $(CUDA_DRIVER_LIBS)

tests_sim_strictness_SOURCES = tests/sim/strictness.c tests/sim/fixture.c
tests_sim_strictness_LDADD = $(TEST_LIBS) $(CUDA_DRIVER_LIBS)

tests/sim/fixture.$(OBJEXT): sim/gather.fatbin
CLEANFILES += sim/gather.fatbin
