libgpumpi_wrap_la_SOURCES += \
    src/rma/rma.h src/rma/access.c src/rma/attributes.c src/rma/lifetime.c \
    src/rma/sync_active.c src/rma/sync_passive.c \
    src/rma/direct.h src/rma/direct_state.h \
    src/rma/direct_access.c src/rma/direct_epoch.c src/rma/direct_setup.c \
    src/rma/elements.c src/rma/elements.h \
    src/rma/exposure.c src/rma/exposure.h \
    src/rma/operand_image.c src/rma/operand_image.h \
    src/rma/lane.c src/rma/lane.h \
    src/rma/operands.c src/rma/operands.h \
    src/rma/shadow.c src/rma/shadow.h src/rma/patch_args.h \
    src/rma/staged.c src/rma/staged.h \
    src/rma/update.c src/rma/update.h \
    src/rma/window.c src/rma/window.h

EXTRA_DIST += src/rma/patch.cu
CLEANFILES += src/rma/patch.fatbin
src/rma/patch.fatbin: src/rma/patch_args.h src/device/kernel.h
shadow_object = src/rma/libgpumpi_wrap_la-shadow.lo
$(shadow_object): src/rma/patch.fatbin
SIM_KERNELS += src/rma/patch.cu
