GENERATE = $(PYTHON) -B $(srcdir)/src/intercept/generate
HEADER_READER = src/intercept/generate/mpi_header.py

src/core/host_headers.i: src/core/host_headers.h include/gpumpi_stream.h config.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(CC) -std=c11 $(MPI_CPPFLAGS) -I$(srcdir)/include \
	    $(CPPFLAGS) -E -P $< -o $@

src/core/host_table.h: src/intercept/generate/host_table.py src/core/host_headers.i $(HEADER_READER)
	$(AM_V_GEN)$(GENERATE)/host_table.py src/core/host_headers.i >$@.new && mv $@.new $@

src/core/host_narrow_table.h: src/intercept/generate/host_narrow.py src/core/host_table.h
	$(AM_V_GEN)$(GENERATE)/host_narrow.py src/core/host_headers.i >$@.new && mv $@.new $@

# What gpumpi's own headers declare, it provides on every host.
src/intercept/own_functions.h: $(extension_HEADERS)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && echo '#define OWN_FUNCTIONS' \
	    `grep -ohE '\<MPIX_\w+' $^ | sort -u | sed 's/.*/"&", "&_c",/'` >$@

generated_tables = src/core/host_table.h src/core/host_narrow_table.h src/intercept/own_functions.h
BUILT_SOURCES += $(generated_tables)
CLEANFILES += src/core/host_headers.i $(generated_tables)
EXTRA_DIST += $(HEADER_READER) src/intercept/generate/host_table.py \
    src/intercept/generate/host_narrow.py

CALL_TABLE = \
    src/intercept/table/clients.table \
    src/intercept/table/coll.table \
    src/intercept/table/communicators.table \
    src/intercept/table/datatypes.table \
    src/intercept/table/environment.table \
    src/intercept/table/extensions.table \
    src/intercept/table/io.table \
    src/intercept/table/p2p.table \
    src/intercept/table/requests.table \
    src/intercept/table/rma.table \
    src/intercept/table/sessions.table
TABLE_READER = src/intercept/generate/table.py

src/intercept/wrappers.c: src/intercept/generate/wrappers.py src/core/host_headers.i \
    $(HEADER_READER) $(TABLE_READER) $(CALL_TABLE) src/intercept/generate/collectives.py
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	    $(GENERATE)/wrappers.py src/core/host_headers.i $(srcdir)/src/intercept/table >$@.new && \
	    mv $@.new $@

.PHONY: update-supported-calls
update-supported-calls:
	$(GENERATE)/supported_calls.py $(srcdir)/src/intercept/table >$(srcdir)/docs/supported-calls.md

CLEANFILES += src/intercept/wrappers.c
EXTRA_DIST += src/intercept/generate/collectives.py $(CALL_TABLE) $(TABLE_READER) src/intercept/generate/wrappers.py \
    src/intercept/table/README.md src/intercept/generate/supported_calls.py docs/supported-calls.md

nodist_libgpumpi_wrap_la_SOURCES += src/intercept/wrappers.c
libgpumpi_wrap_la_SOURCES += \
    src/intercept/api.c src/intercept/describe.h \
    src/intercept/allreduce.h \
    src/intercept/attached.c src/intercept/attached.h \
    src/intercept/communicators.c src/intercept/communicators.h \
    src/intercept/exports.c \
    src/intercept/fortran.c \
    src/intercept/lengths.c src/intercept/lengths.h \
    src/intercept/link_order.c \
    src/intercept/memory_kinds.c src/intercept/memory_kinds.h \
    src/intercept/startup.c src/intercept/startup.h \
    src/intercept/support.c src/intercept/support.h \
    src/intercept/wrapper.c src/intercept/wrapper.h
