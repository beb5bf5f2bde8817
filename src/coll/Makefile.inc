include src/datatype/reduce.inc
