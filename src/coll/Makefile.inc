libgpumpi_wrap_la_SOURCES += \
    src/coll/algorithm.c \
    src/coll/algorithm.h \
    src/coll/ballot.c \
    src/coll/ballot.h \
    src/coll/call.c \
    src/coll/coll.h \
    src/coll/collective.h \
    src/coll/describe.c \
    src/coll/execution.c \
    src/coll/execution.h \
    src/coll/listing.c \
    src/coll/listing.h \
    src/coll/mapped_plan.c \
    src/coll/order.c \
    src/coll/order.h \
    src/coll/own.c \
    src/coll/reduce_local.c \
    src/coll/shaped.c \
    src/coll/shaped.h \
    src/coll/side_data.c \
    src/coll/side_data.h \
    src/coll/survey.c \
    src/coll/whole.c \
    src/coll/whole.h \
    src/coll/whole_plan.c \
    src/coll/worker.c \
    src/coll/worker.h
