# The module has no compiled part, so one copy serves every Python. The module file puts it on
# PYTHONPATH, and the wheel moves it to site-packages.
module_sources = python/gpumpi/__init__.py python/gpumpi/_library.py python/gpumpi/py.typed \
    python/gpumpi/stream.py
pymoduledir = $(pkglibdir)/python/gpumpi
dist_pymodule_DATA = $(module_sources)
