libgpumpi_wrap_la_SOURCES += \
	src/core/backtrace.c \
	src/core/backtrace.h \
	src/core/error.c \
	src/core/error.h \
	src/core/job.c \
	src/core/job.h \
	src/core/map.c \
	src/core/map.h \
	src/core/recycler.h \
	src/core/report.c \
	src/core/report.h \
	src/core/rollcall.c \
	src/core/rollcall.h \
	src/core/settings.c \
	src/core/settings.h \
	src/core/slab.c \
	src/core/slab.h
