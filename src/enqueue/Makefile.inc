libgpumpi_wrap_la_SOURCES += \
    src/enqueue/bounce.c \
    src/enqueue/bounce.h \
    src/enqueue/calls.c \
    src/enqueue/collective.c \
    src/enqueue/collective.h \
    src/enqueue/copy.c \
    src/enqueue/copy.h \
    src/enqueue/enqueue.h \
    src/enqueue/failure.c \
    src/enqueue/failure.h \
    src/enqueue/info.c \
    src/enqueue/info.h \
    src/enqueue/proxy.c \
    src/enqueue/proxy.h \
    src/enqueue/requests.c \
    src/enqueue/retention.c \
    src/enqueue/retention.h \
    src/enqueue/sequence.c \
    src/enqueue/sequence.h \
    src/enqueue/stream.c \
    src/enqueue/stream.h \
    src/enqueue/task.c \
    src/enqueue/task.h
