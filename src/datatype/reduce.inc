libgpumpi_wrap_la_SOURCES += \
    src/datatype/reduce.c src/datatype/reduce.h src/datatype/reduce_args.h
EXTRA_DIST += src/datatype/reduce_kernel.cu
BUILT_SOURCES += src/datatype/reduce_kernel.fatbin
CLEANFILES += src/datatype/reduce_kernel.fatbin

src/datatype/reduce_kernel.fatbin: src/datatype/reduce_args.h src/device/kernel.h
src/datatype/libgpumpi_wrap_la-reduce.lo: src/datatype/reduce_kernel.fatbin
