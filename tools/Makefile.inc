bin_SCRIPTS += tools/gpumpi-run
dist_man_MANS = tools/gpumpi-run.1
EXTRA_DIST += tools/gpumpi-run.in
CLEANFILES += tools/gpumpi-run

# The script knows only the way from bindir to libdir, so that the installed tree can be moved.
tools/gpumpi-run: tools/gpumpi-run.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	    way=`realpath -ms --relative-to='$(bindir)' '$(libdir)'` && \
	    sed -e "s|@bin_to_lib[@]|$$way|g" -e 's|@PACKAGE[@]|$(PACKAGE)|g' \
	        -e 's|@VERSION[@]|$(VERSION)|g' $(srcdir)/tools/gpumpi-run.in >$@ && chmod +x $@
