libgpumpi_wrap_la_SOURCES += \
    src/datatype/attributes.c src/datatype/attributes.h \
    src/datatype/bytewise.c \
    src/datatype/reduce_pair.c src/datatype/reduce_pair.h \
    src/datatype/datatype.c src/datatype/datatype.h src/datatype/record.h \
    src/datatype/gather.c src/datatype/gather.h src/datatype/gather_kernel.h \
    src/datatype/grow.h src/datatype/shape.h src/datatype/stretch.h \
    src/datatype/layout.c src/datatype/layout.h src/datatype/walk.c \
    src/datatype/footprint.c src/datatype/footprint.h \
    src/datatype/normal.c src/datatype/normal.h \
    src/datatype/probe.c src/datatype/probe.h \
    src/datatype/recipe.c src/datatype/recipe.h \
    src/datatype/signature.c src/datatype/signature.h \
    src/datatype/table.c src/datatype/table.h \
    src/datatype/view.c src/datatype/view.h src/datatype/transfer.c

EXTRA_DIST += src/datatype/gather_kernel.cu
CLEANFILES += src/datatype/gather_kernel.fatbin
src/datatype/gather_kernel.fatbin: src/datatype/gather_kernel.h src/datatype/placement.h \
    src/datatype/shape.h src/device/kernel.h
# Through a variable, or Automake would drop its own rule for the object.
gather_object = src/datatype/libgpumpi_wrap_la-gather.lo
$(gather_object): src/datatype/gather_kernel.fatbin
SIM_KERNELS += src/datatype/gather_kernel.cu src/datatype/reduce_kernel.cu

libgpumpi_wrap_la_SOURCES += \
    src/datatype/reduce.c src/datatype/reduce.h src/datatype/reduce_args.h \
    src/datatype/reduce_sum.c src/datatype/reduce_sum.h
EXTRA_DIST += src/datatype/reduce_kernel.cu
BUILT_SOURCES += src/datatype/reduce_kernel.fatbin
CLEANFILES += src/datatype/reduce_kernel.fatbin

src/datatype/reduce_kernel.fatbin: src/datatype/reduce_args.h src/device/kernel.h
reduce_object = src/datatype/libgpumpi_wrap_la-reduce.lo
$(reduce_object): src/datatype/reduce_kernel.fatbin

libgpumpi_wrap_la_SOURCES += \
    src/datatype/op.c src/datatype/op.h \
    src/datatype/moves.c src/datatype/moves.h src/datatype/moves_kernel.h src/datatype/placement.h
EXTRA_DIST += src/datatype/moves_kernel.cu
SIM_KERNELS += src/datatype/moves_kernel.cu
BUILT_SOURCES += src/datatype/moves_kernel.fatbin
CLEANFILES += src/datatype/moves_kernel.fatbin

src/datatype/moves_kernel.fatbin: src/datatype/moves_kernel.h src/datatype/placement.h \
    src/datatype/shape.h src/device/kernel.h
moves_object = src/datatype/libgpumpi_wrap_la-moves.lo
$(moves_object): src/datatype/moves_kernel.fatbin
