check_LIBRARIES += tests/datatype/libsample.a
tests_datatype_libsample_a_SOURCES = tests/datatype/sample.h tests/datatype/sample.c \
    tests/datatype/random_type.c
DATATYPE_TEST_LIBS = tests/datatype/libsample.a $(TEST_LIBS)

check_PROGRAMS += tests/datatype/addresses tests/datatype/constructors tests/datatype/errors \
    tests/datatype/first_use tests/datatype/forms tests/datatype/lifetime tests/datatype/property
tests_datatype_constructors_LDADD = $(DATATYPE_TEST_LIBS)
tests_datatype_lifetime_LDADD = $(DATATYPE_TEST_LIBS)
tests_datatype_property_LDADD = $(DATATYPE_TEST_LIBS)

tests_datatype_forms_SOURCES = tests/datatype/forms.c tests/datatype/host_table.c src/core/map.c \
    src/datatype/layout.c src/datatype/normal.c src/datatype/probe.c src/datatype/recipe.c \
    src/datatype/signature.c src/datatype/walk.c
tests_datatype_forms_CPPFLAGS = $(libgpumpi_wrap_la_CPPFLAGS)
tests_datatype_forms_LDADD = $(DATATYPE_TEST_LIBS)

check_PROGRAMS += tests/datatype/quirks
tests_datatype_quirks_SOURCES = tests/datatype/quirks.c tests/datatype/host_table.c src/core/quirks.c
tests_datatype_quirks_CPPFLAGS = $(libgpumpi_wrap_la_CPPFLAGS)

EXTRA_DIST += tests/datatype/test_datatype.py
