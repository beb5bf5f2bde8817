libgpumpi_wrap_la_SOURCES += \
    src/datatype/reduce.c src/datatype/reduce.h src/datatype/reduce_args.h \
    src/datatype/reduce_sum.c src/datatype/reduce_sum.h
EXTRA_DIST += src/datatype/reduce_kernel.cu
BUILT_SOURCES += src/datatype/reduce_kernel.fatbin
CLEANFILES += src/datatype/reduce_kernel.fatbin

src/datatype/reduce_kernel.fatbin: src/datatype/reduce_args.h src/device/kernel.h
reduce_object = src/datatype/libgpumpi_wrap_la-reduce.lo
$(reduce_object): src/datatype/reduce_kernel.fatbin
