libgpumpi_wrap_la_SOURCES += \
    src/topology/communicator.c \
    src/topology/communicator.h \
    src/topology/hierarchy.c \
    src/topology/hierarchy.h \
    src/topology/neighbours.c \
    src/topology/node.c \
    src/topology/node.h \
    src/topology/node_descriptor.c \
    src/topology/node_descriptor.h \
    src/topology/node_map.c \
    src/topology/node_map.h \
    src/topology/peer.c \
    src/topology/peer.h \
    src/topology/sync.c \
    src/topology/sync.h
