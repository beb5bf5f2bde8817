if HAVE_FORTRAN
FORTRAN_TESTS = tests/fortran/binding-mpif tests/fortran/binding-mpi \
    tests/fortran/binding-mpi_f08 tests/fortran/spelling-no-underscoring \
    tests/fortran/spelling-second-underscore examples/fortran_sum
endif
FORTRAN_LIBS = $(CUDART_LIBS) $(filter -Wl%,$(MPI_LIBS))

tests/fortran/binding-%: tests/fortran/bindings.F90
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(MPIFC) -DBINDING_$* $< -o $@ $(FORTRAN_LIBS)

tests/fortran/spelling-%: tests/fortran/bindings.F90
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(MPIFC) -DBINDING_mpif -DOTHER_SPELLING -f$* $< -o $@ \
	    $(FORTRAN_LIBS)

examples/fortran_sum: examples/fortran_sum.f90
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(MPIFC) $< -o $@ $(FORTRAN_LIBS)

test-programs check-local: $(FORTRAN_TESTS)
CLEANFILES += $(FORTRAN_TESTS)
EXTRA_DIST += tests/fortran/bindings.F90 tests/fortran/test_fortran.py examples/fortran_sum.f90 \
    examples/mpi4py_arrays.py
