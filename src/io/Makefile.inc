libgpumpi_wrap_la_SOURCES += \
    src/io/access.c src/io/external.c src/io/external.h src/io/io.c src/io/io.h src/io/request.c \
    src/io/pointer.c src/io/pointer.h \
    src/io/transfer.c src/io/transfer.h
