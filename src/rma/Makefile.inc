libgpumpi_wrap_la_SOURCES += \
    src/rma/rma.h src/rma/access.c src/rma/attach.c src/rma/attributes.c \
    src/rma/create.c src/rma/free.c src/rma/sync_active.c src/rma/sync_passive.c \
    src/rma/direct.h src/rma/direct_state.h src/rma/direct_access.c src/rma/direct_epoch.c \
    src/rma/direct_regions.c src/rma/direct_setup.c \
    src/rma/allocate.c src/rma/allocate.h \
    src/rma/changes.c src/rma/changes.h \
    src/rma/directory.c src/rma/directory.h src/rma/region.h \
    src/rma/elements.c src/rma/elements.h \
    src/rma/exposure.c src/rma/exposure.h \
    src/rma/gpu_queue.c src/rma/gpu_queue.h \
    src/rma/group_window.c src/rma/group_window.h \
    src/rma/journal.c src/rma/journal.h \
    src/rma/mailbox.c src/rma/mailbox.h \
    src/rma/notes.c src/rma/notes.h \
    src/rma/operand_image.c src/rma/operand_image.h \
    src/rma/operands.c src/rma/operands.h \
    src/rma/epoch_group.c src/rma/epoch_group.h \
    src/rma/deferred.c src/rma/deferred.h \
    src/rma/mirror.c src/rma/mirror.h \
    src/rma/proxy.c src/rma/proxy.h \
    src/rma/relocate.c src/rma/relocate.h \
    src/rma/shadow.c src/rma/shadow.h \
    src/rma/split.c src/rma/split.h \
    src/rma/staged.c src/rma/staged.h \
    src/rma/update.c src/rma/update.h \
    src/rma/lock.c src/rma/lock.h src/rma/window.c src/rma/window.h \
    src/rma/digest_args.h src/rma/note.h src/rma/patch_args.h src/rma/shadow_refresh.c

EXTRA_DIST += src/rma/digest.cu src/rma/patch.cu
CLEANFILES += src/rma/digest.fatbin src/rma/patch.fatbin
src/rma/digest.fatbin: src/rma/digest_args.h src/device/kernel.h
src/rma/patch.fatbin: src/rma/patch_args.h src/device/kernel.h
changes_object = src/rma/libgpumpi_wrap_la-changes.lo
$(changes_object): src/rma/digest.fatbin
refresh_object = src/rma/libgpumpi_wrap_la-shadow_refresh.lo
$(refresh_object): src/rma/patch.fatbin
SIM_KERNELS += src/rma/digest.cu src/rma/patch.cu
