libgpumpi_wrap_la_SOURCES += \
    src/staging/admit.c \
    src/staging/admit.h \
    src/staging/image.c \
    src/staging/image.h \
    src/staging/export.c \
    src/staging/export.h \
    src/staging/export_status.h \
    src/staging/import.c \
    src/staging/import.h \
    src/staging/lookout.c \
    src/staging/lookout.h \
    src/staging/pool.c \
    src/staging/pool.h \
    src/staging/shared.c \
    src/staging/shared.h \
    src/staging/shared_file.c \
    src/staging/shared_file.h \
    src/staging/shared_pin.c \
    src/staging/upkeep.c \
    src/staging/upkeep.h
