# A tree that serves several MPI ABIs (docs/install.md). Nothing here is part of `make` or
# `make install`.
#
#   install-abi       adds this build's core and tool modules to the prefix
#   install-dispatch  does that, then installs all that is common, with a libgpumpi_wrap.so that
#                     exports the functions of every core in the prefix
EXTRA_DIST += src/dispatch/dispatch.c src/dispatch/entries.S src/dispatch/tool.c
.PHONY: built-sources install-abi install-dispatch src/dispatch/installed.h

DISPATCH_CC = $(CC) $(DEFS) -I. $(libgpumpi_wrap_la_CPPFLAGS) $(CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) \
    -fPIC $(LDFLAGS)
CORE = src/dispatch/libgpumpi_$(MPI_ABI).la
ABI_TOOLS = src/dispatch/gpumpi-info-$(MPI_ABI).so src/dispatch/checks-$(MPI_ABI).so
FINDING_MPI = $(srcdir)/src/core/abi.c $(srcdir)/src/core/loaded.c

built-sources: $(filter src/%,$(BUILT_SOURCES))

# The dispatcher does the work of the two objects that are left out.
$(CORE): $(libgpumpi_wrap_la_OBJECTS)
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(LIBTOOL) --silent --tag=CC --mode=link $(CC) $(CFLAGS) \
	    $(LDFLAGS) -module -avoid-version -rpath '$(libdir)' -Wl,-z,defs -pthread -o $@ \
	    $(filter-out %-exports.lo %-link_order.lo,$^) $(libgpumpi_wrap_la_LIBADD)

# The modules name no MPI library, since its file name differs within an ABI.
src/dispatch/gpumpi-info-$(MPI_ABI).so: $(tools_gpumpi_info_SOURCES)
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(DISPATCH_CC) -shared -o $@ $(filter %.c,$^) $(CUDART_LIBS)

src/dispatch/checks-$(MPI_ABI).so: $(tools_check_checks_SOURCES) $(bench_libbench_a_SOURCES)
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(DISPATCH_CC) -shared -o $@ $(filter %.c,$^) $(CUDART_LIBS) \
	    $(CUDA_DRIVER_LIBS) -ldl -lm

install-abi: built-sources
	$(MAKE) $(AM_MAKEFLAGS) $(CORE) $(ABI_TOOLS)
	$(MKDIR_P) '$(DESTDIR)$(libdir)' '$(DESTDIR)$(pkglibexecdir)'
	$(INSTALL_PROGRAM) src/dispatch/.libs/libgpumpi_$(MPI_ABI).so '$(DESTDIR)$(libdir)'
	$(INSTALL_PROGRAM) $(ABI_TOOLS) '$(DESTDIR)$(pkglibexecdir)'

# The dispatcher defines the two functions that are left out.
src/dispatch/installed.h: install-abi
	$(AM_V_GEN)(cd '$(DESTDIR)$(libdir)' && echo '#define DISPATCH_FUNCTIONS(X)' \
	    `ls libgpumpi_*.so | grep -vx libgpumpi_wrap.so | xargs $(NM) -D --defined-only | \
	    awk '$$2 ~ /^[TW]$$/ && $$3 !~ /^(_|gpumpi_(version|next_symbol)$$)/ { print "X(" $$3 ")" }' | \
	    sort -u`) >$@

src/dispatch/libgpumpi_wrap.so.0: src/dispatch/installed.h
	$(AM_V_CCLD)$(DISPATCH_CC) -fvisibility=hidden -shared -Wl,-soname,$(@F) -Wl,-z,defs -o $@ \
	    $(addprefix $(srcdir)/src/,dispatch/dispatch.c dispatch/entries.S intercept/exports.c \
	    intercept/link_order.c core/next_symbol.c core/profiler.c) $(FINDING_MPI) -ldl

src/dispatch/gpumpi-info: src/dispatch/libgpumpi_wrap.so.0
	$(AM_V_CCLD)$(DISPATCH_CC) -DTOOL='"$(@F)"' -o $@ $(srcdir)/src/dispatch/tool.c $(FINDING_MPI) \
	    -Wl,--no-as-needed $< -ldl \
	    -Wl,-rpath,'$$ORIGIN/$(call way,$(bindir),$(libdir)):$$ORIGIN/$(call way,$(bindir),$(pkglibexecdir))'

src/dispatch/checks: src/dispatch/installed.h
	$(AM_V_CCLD)$(DISPATCH_CC) -DTOOL='"$(@F)"' -o $@ $(srcdir)/src/dispatch/tool.c $(FINDING_MPI) \
	    -ldl -Wl,-rpath,'$$ORIGIN'

# The dispatcher cannot guess the MPI of a program from which the linker has dropped it, so here the
# link recipes leave --no-as-needed on for the libraries that follow.
install-dispatch: src/dispatch/gpumpi-info src/dispatch/checks
	$(MAKE) $(AM_MAKEFLAGS) install-binSCRIPTS install-data-am
	rm -f '$(DESTDIR)$(libdir)'/libgpumpi_wrap.*
	$(INSTALL_PROGRAM) src/dispatch/libgpumpi_wrap.so.0 '$(DESTDIR)$(libdir)'
	ln -s libgpumpi_wrap.so.0 '$(DESTDIR)$(libdir)/libgpumpi_wrap.so'
	$(INSTALL_PROGRAM) src/dispatch/gpumpi-info '$(DESTDIR)$(bindir)'
	$(INSTALL_PROGRAM) src/dispatch/checks '$(DESTDIR)$(pkglibexecdir)'
	sed -i 's/--push-state,//; s/,--pop-state//' '$(DESTDIR)$(pkgconfigdir)/gpumpi.pc' \
	    '$(DESTDIR)$(cmakedir)/gpumpi-config.cmake'

CLEANFILES += $(CORE) src/dispatch/.libs/* $(ABI_TOOLS) src/dispatch/installed.h \
    src/dispatch/libgpumpi_wrap.so.0 src/dispatch/gpumpi-info src/dispatch/checks
