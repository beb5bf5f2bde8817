libgpumpi_wrap_la_SOURCES += \
	src/core/backtrace.c \
	src/core/backtrace.h \
	src/core/error.c \
	src/core/error.h \
	src/core/job.c \
	src/core/job.h \
	src/core/map.c \
	src/core/map.h \
	src/core/quirks.c \
	src/core/quirks.h \
	src/core/recycler.h \
	src/core/report.c \
	src/core/report.h \
	src/core/linger.h \
	src/core/rollcall.c \
	src/core/rollcall.h \
	src/core/settings.c \
	src/core/settings.h \
	src/core/slab.c \
	src/core/slab.h

libgpumpi_wrap_la_SOURCES += \
    src/core/advice.c src/core/advice.h \
    src/core/backend.c src/core/backend.h \
	src/core/backoff.h \
    src/core/abi.c src/core/abi.h src/core/loaded.c src/core/loaded.h src/core/next_symbol.c \
    src/core/host.c src/core/host.h src/core/host_headers.h \
    src/core/python_site.c src/core/python_site.h \
    src/core/profiler.c src/core/profiler.h \
    src/core/host_narrow.c src/core/host_narrow.h \
    src/core/report_write.c src/core/report_write.h \
    src/core/settings_file.c src/core/settings_file.h \
    src/core/settings_value.c src/core/settings_value.h \
    src/core/sizes.h \
    src/core/tally.c src/core/tally.h \
    src/core/trace.c src/core/trace.h \
    src/core/watchdog.c src/core/watchdog.h
include_HEADERS = include/gpumpi.h

BUILT_SOURCES += src/core/paths.h
CLEANFILES += src/core/paths.h
src/core/paths.h: Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	    echo '#define LIB_TO_SYSCONF "$(call way,$(libdir),$(sysconfdir))"' >$@
