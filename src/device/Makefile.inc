libgpumpi_wrap_la_SOURCES += \
	src/device/context.c \
	src/device/context.h \
	src/device/driver.c \
	src/device/driver.h \
	src/device/heap.c \
	src/device/heap.h \
	src/device/idle.c \
	src/device/internal.h \
	src/device/ipc.c \
	src/device/ipc.h \
	src/device/kernel.c \
	src/device/kernel.h \
	src/device/lock.h \
	src/device/nccl.c \
	src/device/nccl.h \
	src/device/mark.c \
	src/device/pin.c \
	src/device/pin.h \
	src/device/signal.c \
	src/device/signal.h \
	src/device/stream.c \
	src/device/stream.h \
	src/device/version.h
libgpumpi_wrap_la_SOURCES += src/device/user_stream.c src/device/user_stream.h
libgpumpi_wrap_la_SOURCES += src/device/allocate.c src/device/allocate.h
