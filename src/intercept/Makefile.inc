GENERATE = $(PYTHON) -B $(srcdir)/src/intercept/generate
HEADER_READER = src/intercept/generate/mpi_header.py

src/core/host_headers.i: src/core/host_headers.h config.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(CC) -std=c11 $(MPI_CPPFLAGS) $(CPPFLAGS) -E -P $< -o $@

src/core/host_table.h: src/intercept/generate/host_table.py src/core/host_headers.i $(HEADER_READER)
	$(AM_V_GEN)$(GENERATE)/host_table.py src/core/host_headers.i >$@.new && mv $@.new $@

BUILT_SOURCES += src/core/host_table.h
CLEANFILES += src/core/host_headers.i src/core/host_table.h
EXTRA_DIST += $(HEADER_READER) src/intercept/generate/host_table.py

libgpumpi_wrap_la_SOURCES += src/core/host.c src/core/host.h src/core/host_headers.h
