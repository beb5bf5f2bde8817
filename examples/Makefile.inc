
EXAMPLE_LIBS = $(MPI_LIBS) $(CUDART_LIBS)
EXTRA_DIST += examples/example.h
noinst_PROGRAMS += examples/ring examples/allreduce_by_hand examples/send_with_posted_receive
examples_ring_LDADD = $(EXAMPLE_LIBS)
examples_allreduce_by_hand_LDADD = $(EXAMPLE_LIBS)
examples_send_with_posted_receive_LDADD = $(EXAMPLE_LIBS)

noinst_PROGRAMS += examples/atomic_counter examples/put_beside_irecv
examples_atomic_counter_LDADD = $(EXAMPLE_LIBS)
examples_put_beside_irecv_LDADD = $(EXAMPLE_LIBS)
noinst_PROGRAMS += examples/stencil
examples_stencil_SOURCES = examples/stencil.cu examples/heat.h examples/heat_graph.h
examples/stencil.$(OBJEXT): examples/heat.h examples/heat_graph.h
examples_stencil_LDFLAGS = -no-install
examples_stencil_LDADD = libgpumpi_wrap.la $(MPI_LIBS) $(CUDART_LIBS) -lstdc++

noinst_PROGRAMS += examples/allreduce examples/device_displacements
examples_allreduce_LDADD = $(EXAMPLE_LIBS)
examples_device_displacements_LDADD = $(EXAMPLE_LIBS)
EXTRA_DIST += examples/mpi4py_stream.py
