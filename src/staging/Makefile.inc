libgpumpi_wrap_la_SOURCES += \
    src/staging/admit.c \
    src/staging/admit.h \
    src/staging/image.c \
    src/staging/image.h \
    src/staging/pool.c \
    src/staging/pool.h \
    src/staging/segment.c \
    src/staging/segment.h \
    src/staging/shared.c \
    src/staging/shared.h
