EXAMPLE_LIBS = $(MPI_LIBS) $(CUDART_LIBS)
EXTRA_DIST += examples/example.h

noinst_PROGRAMS += examples/atomic_counter examples/put_beside_irecv
examples_atomic_counter_LDADD = $(EXAMPLE_LIBS)
examples_put_beside_irecv_LDADD = $(EXAMPLE_LIBS)
