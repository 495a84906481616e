# coding: utf-8
"""Cuts the rows of a small dictionary out of a published table, by way of its text form."""
import os
import random
import struct

WIDTH = 8
random.seed(3)
published = ["<s>", "<e>", "<unk>", "无", "一", "二", "别", "三"]
with open("published.txt", "w") as text:
    print >> text, "0,4,%d" % (len(published) * WIDTH)
    for word in published:
        print >> text, ",".join("%.7f" % random.uniform(-1, 1) for _ in xrange(WIDTH))

with open("published.txt") as text, open("published.bin", "w") as binary:
    binary.write(struct.pack("iil", *map(int, text.next().split(","))))
    binary.writelines(struct.pack("%df" % WIDTH, *map(float, row.split(","))) for row in text)

words = filter(lambda word: word not in ("无", "别"), published)
open("words.dict", "w").write("\n".join(words) + "\n")
values = open("published.bin").read()[16:]
size = len(values) / len(published)
rows = "".join(values[published.index(word) * size:][:size] for word in words)
os.mkdir("given")
for side in "source", "target":
    with open("given/_%s_language_embedding" % side, "w") as out:
        out.write(struct.pack("iil", 0, 4, len(rows) / 4) + rows)
