# The simulated driver, in a private folder so that no program finds it by accident.
simdir = $(pkglibdir)/sim
sim_LTLIBRARIES = sim/libcuda.la sim/libcudart.la

SIM_KERNELS += sim/gather.cu
SIM_KERNEL_OBJECTS = $(SIM_KERNELS:.cu=.sim.lo)
EXTRA_DIST += sim/README.md sim/gather.cu

sim_libcuda_la_SOURCES = \
    sim/backing.c sim/backing.h sim/call.c sim/call.h sim/capture.c sim/capture.h \
    sim/context.c sim/context.h sim/copy.c sim/device.c sim/dialect.h sim/errors.c sim/errors.h \
    sim/event.c sim/gather.h sim/ipc.c sim/kernel.c sim/kernel.h sim/memory.c sim/module.c \
    sim/pointer.c sim/region.c sim/region.h sim/schedule.c sim/schedule.h \
    sim/settings.c sim/settings.h sim/stream.c sim/stream.h sim/vmm.c sim/vmm.h
sim_libcuda_la_SOURCES += sim/graph.c sim/graph.h sim/word.c
sim_libcuda_la_LIBADD = $(SIM_KERNEL_OBJECTS) -ldl -lm
sim_libcuda_la_LDFLAGS = -version-info 1:0:0 -export-symbols-regex '^(cu[A-Z]|gpumpi_sim_)' \
    -Wl,-z,defs -Wl,-z,nodelete -pthread

# The toolkit's library versions each symbol with its own soname.
sim_libcudart_la_SOURCES = \
    sim/runtime/device.c sim/runtime/launch.c sim/runtime/memory.c \
    sim/runtime/runtime.h sim/runtime/stream.c
# Given libcuda.la, libtool would link again at `make install`, and meanwhile hide the build tree's
# library from tests that are running.
sim_libcudart_la_DEPENDENCIES = sim/libcuda.la
SIM_DRIVER_LINK = -Wl,sim/.libs/libcuda.so -Wl,-rpath,'$$ORIGIN'
sim_libcudart_la_LDFLAGS = -version-info $(CUDA_MAJOR):0:0 -Wl,--default-symver -Wl,-z,defs -pthread \
    $(SIM_DRIVER_LINK)

# The sanitizer flags insert the calls that sim/kernel.c answers. CXXFLAGS is left out because it
# may name a sanitizer that cannot be combined with them.
%.sim.lo: %.cu
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(LIBTOOL) --silent --tag=CXX --mode=compile $(CXX) -x c++ \
	    $(AM_CXXFLAGS) -Wno-unknown-pragmas -O2 -g -fno-exceptions -fno-strict-aliasing -fwrapv \
	    -ffp-contract=off -fsanitize=kernel-address,alignment $(CUDA_CPPFLAGS) -I$(srcdir)/src \
	    -include $(srcdir)/sim/dialect.h -MMD -MP -MT $@ -MF $*.sim.d -c $< -o $@

-include $(wildcard $(SIM_KERNELS:.cu=.sim.d))
CLEANFILES += $(SIM_KERNEL_OBJECTS) $(SIM_KERNELS:.cu=.sim.d)
