"""Write data/train.txt, data/test.txt and data/dict.txt in the working directory.

The input is the sentence polarity data: files *.neg and *.pos with a tokenised sentence on each
line. Every tenth sentence goes to the test. A line of the output is a label, a tab and the words.
"""

import argparse
import collections
import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import sampan
from _common import read_lines


def read(options):
    for label, pattern in enumerate(["*.neg", "*.pos"]):
        _, lines = read_lines(options, pattern)
        yield from ((label, line.lower().split()) for line in lines if line.strip())


def invent(count=1300):
    generator = random.Random(1)
    for _ in range(count):
        label = generator.randrange(2)
        words = [f"word{generator.randrange(300)}" for _ in range(generator.randint(1, 2))]
        words += generator.choices([["dull", "flat"], ["fine", "warm"]][label], k=3)
        yield label, generator.sample(words, len(words))


def write(name, lines):
    Path("data", name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def main(options):
    samples = list(invent() if options.quick else read(options))
    if len(samples) < 10:
        raise sampan.DataError(f"{options.data} has {len(samples)} sentences, but 10 are needed")
    test = samples[9::10]
    del samples[9::10]
    counts = collections.Counter(word for _, words in samples for word in words)
    Path("data").mkdir(exist_ok=True)
    known = [word for word, count in counts.most_common() if count > 1 and word != "<unk>"]
    write("dict.txt", ["<unk>", *known])
    for name, part in (("train.txt", samples), ("test.txt", test)):
        write(name, (f"{label}\t{' '.join(words)}" for label, words in part))
    print(f"{len(samples)} sentences to train, {len(test)} to test, {len(known)} words")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("data", nargs="?", type=Path, help="a folder, or a zip or tar archive")
    source.add_argument("--quick", action="store_true", help="invent a few sentences instead")
    parser.add_argument("--encoding", default="utf-8", help="of the files; default: %(default)s")
    try:
        main(parser.parse_args())
    except (sampan.Error, OSError) as error:
        sys.exit(f"{parser.prog}: {error}")
