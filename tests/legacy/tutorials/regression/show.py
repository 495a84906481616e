import sys

import numpy

for name in "wb":
    with open(sys.argv[1] + "/" + name) as values:
        values.read(16)
        print "%.6f" % numpy.fromfile(values, dtype=numpy.float32),
