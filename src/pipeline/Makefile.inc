libgpumpi_wrap_la_SOURCES += \
    src/pipeline/call.c \
    src/pipeline/call.h \
    src/pipeline/call_images.c \
    src/pipeline/call_images.h \
    src/pipeline/background.c \
    src/pipeline/background.h \
    src/pipeline/chunks.c \
    src/pipeline/chunks.h \
    src/pipeline/completion.c \
    src/pipeline/completion.h \
    src/pipeline/completion_many.c \
    src/pipeline/deputy.c src/pipeline/deputy.h \
    src/pipeline/engine.c \
    src/pipeline/engine.h \
    src/pipeline/pack.c \
    src/pipeline/pack.h \
    src/pipeline/plan.c \
    src/pipeline/plan.h \
    src/pipeline/progress.c \
    src/pipeline/progress.h \
    src/pipeline/request.c \
    src/pipeline/request.h \
    src/pipeline/team.c \
    src/pipeline/team.h
libgpumpi_wrap_la_SOURCES += src/pipeline/one_shot.c src/pipeline/one_shot.h
