pkgconfigdir = $(libdir)/pkgconfig
cmakedir = $(libdir)/cmake/gpumpi
moduledir = $(datadir)/modulefiles

# A folder of their own, since Open MPI may have its mpi-ext.h in the same prefix.
extensiondir = $(pkgincludedir)
extension_HEADERS = include/gpumpi.h include/gpumpi_stream.h include/mpi-ext.h

pkgconfig_DATA = packaging/gpumpi.pc
cmake_DATA = packaging/gpumpi-config.cmake packaging/gpumpi-config-version.cmake
module_DATA = packaging/gpumpi

PACKAGING_TEMPLATES = packaging/gpumpi.pc.in packaging/gpumpi-config.cmake.in \
    packaging/gpumpi-config-version.cmake.in packaging/modulefile.in
EXTRA_DIST += $(PACKAGING_TEMPLATES) packaging/spack/package.py pyproject.toml \
    packaging/wheel/archive.py packaging/wheel/backend.py packaging/wheel/licenses.py \
    packaging/wheel/tree.py
CLEANFILES += $(pkgconfig_DATA) $(cmake_DATA) $(module_DATA)

# Installed files know only the ways between installed folders, so that the tree can be moved.
way = $(shell realpath -ms --relative-to='$(1)' '$(2)')
FILL_TEMPLATE = $(MKDIR_P) $(@D) && sed \
    -e 's|@PACKAGE[@]|$(PACKAGE)|g' -e 's|@VERSION[@]|$(VERSION)|g' \
    -e "s|@bin_to_lib[@]|$(call way,$(bindir),$(libdir))|g" \
    -e "s|@bin_to_libexec[@]|$(call way,$(bindir),$(pkglibexecdir))|g" \
    -e "s|@pkgconfig_to_lib[@]|$(call way,$(pkgconfigdir),$(libdir))|g" \
    -e "s|@cmake_to_lib[@]|$(call way,$(cmakedir),$(libdir))|g" \
    -e "s|@module_to_pkgconfig[@]|$(call way,$(moduledir),$(pkgconfigdir))|g" \
    -e "s|@module_to_cmake[@]|$(call way,$(moduledir),$(cmakedir))|g" \
    -e "s|@lib_to_include[@]|$(call way,$(libdir),$(includedir))|g" \
    -e "s|@module_to_bin[@]|$(call way,$(moduledir),$(bindir))|g" \
    -e "s|@module_to_lib[@]|$(call way,$(moduledir),$(libdir))|g" \
    -e "s|@module_to_include[@]|$(call way,$(moduledir),$(includedir))|g" \
    -e "s|@module_to_man[@]|$(call way,$(moduledir),$(mandir))|g" $< >$@

$(pkgconfig_DATA) $(cmake_DATA): %: %.in Makefile
	$(AM_V_GEN)$(FILL_TEMPLATE)

packaging/gpumpi: packaging/modulefile.in Makefile
	$(AM_V_GEN)$(FILL_TEMPLATE)

EXTRA_DIST += docs .ci/run .clang-format .clang-tidy mypy.ini ruff.toml
AM_DISTCHECK_CONFIGURE_FLAGS = MPICC='$(MPICC)' --with-cuda='$(CUDA_HOME)'

# Runs the demo's program under the installed library and simulated driver.
installcheck-local: examples/ring$(EXEEXT) tests/support/mpiexec.path
	OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 "`cat tests/support/mpiexec.path`" \
	    -n 2 '$(DESTDIR)$(bindir)/gpumpi-run' --simulate examples/ring
