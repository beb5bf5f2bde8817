libgpumpi_wrap_la_SOURCES += \
	src/staging/admit.c \
	src/staging/admit.h \
	src/staging/call.c src/staging/call.h \
	src/staging/call_images.c src/staging/call_images.h \
	src/staging/pack.c src/staging/pack.h \
	src/staging/completion.c \
	src/staging/completion.h \
	src/staging/completion_many.c \
	src/staging/pool.c \
	src/staging/pool.h \
	src/staging/progress.c \
	src/staging/progress.h \
	src/staging/request.c \
	src/staging/request.h \
	src/staging/segment.c \
	src/staging/segment.h
