import re
import sys

found = re.findall(r"Test .* cost=([\d.]+) .*_evaluator=([\d.]+).*\n.* (\S*pass-\d+)", sys.stdin.read())
found.sort(lambda (a, _, __), (b, ___, ____): cmp(float(a), float(b)))
cost, error, folder = found[0]
print folder, cost, error, len(found)
