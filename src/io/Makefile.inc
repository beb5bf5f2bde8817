libgpumpi_wrap_la_SOURCES += \
    src/io/access.c src/io/io.c src/io/io.h src/io/request.c \
    src/io/transfer.c src/io/transfer.h
