libgpumpi_wrap_la_SOURCES += \
	src/ptrquery/memory.c \
	src/ptrquery/memory.h \
	src/ptrquery/ranges.c \
	src/ptrquery/ranges.h
