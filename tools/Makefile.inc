SHELL_TOOLS = tools/gpumpi-run tools/gpumpi-check
bin_SCRIPTS += $(SHELL_TOOLS)
dist_man_MANS = tools/gpumpi-run.1 tools/gpumpi-check.1 tools/gpumpi-info.1
EXTRA_DIST += tools/gpumpi-run.in tools/gpumpi-check.in
CLEANFILES += $(SHELL_TOOLS)

$(SHELL_TOOLS): %: %.in Makefile
	$(AM_V_GEN)$(FILL_TEMPLATE) && chmod +x $@

# The relative run path comes first, so that the installed tree can be moved.
bin_PROGRAMS += tools/gpumpi-info
tools_gpumpi_info_SOURCES = tools/info.c tools/launched.h
tools_gpumpi_info_LDFLAGS = -Wl,-rpath,'$$ORIGIN/$(call way,$(bindir),$(libdir))'
tools_gpumpi_info_LDADD = libgpumpi_wrap.la $(MPI_LIBS) $(CUDART_LIBS)

checkpartsdir = $(pkglibexecdir)
dist_checkparts_DATA = tools/check/check.py tools/check/jobs.py tools/check/speed.py \
    tools/check/watch.py
pkglibexec_PROGRAMS = tools/check/checks
tools_check_checks_SOURCES = tools/check/main.c tools/check/checks.c tools/check/checks.h \
    tools/check/sequence.c tools/check/sequence.h tools/check/speed.c tools/check/speed.h
tools_check_checks_LDADD = $(BENCH_LIBS) -ldl
