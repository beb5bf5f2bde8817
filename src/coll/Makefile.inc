libgpumpi_wrap_la_SOURCES += \
    src/coll/chunked.c src/coll/chunked.h \
    src/coll/collective.h \
    src/coll/communicator.c src/coll/communicator.h \
    src/coll/describe.c src/coll/describe.h \
    src/coll/hierarchy.c src/coll/hierarchy.h \
    src/coll/manifest.c src/coll/manifest.h \
    src/coll/node.c src/coll/node.h \
    src/coll/operand.c src/coll/operand.h \
    src/coll/route.c src/coll/route.h \
    src/coll/share.c src/coll/share.h \
    src/coll/survey.c src/coll/survey.h \
    src/coll/team.c src/coll/team.h \
    src/coll/transfer.c src/coll/transfer.h \
    src/coll/whole.c src/coll/whole.h
