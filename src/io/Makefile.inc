libgpumpi_wrap_la_SOURCES += src/io/chunked.c src/io/io.c src/io/io.h
