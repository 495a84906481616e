# coding=utf-8
"""Run, it writes the reviews. Imported, it provides them."""
import random

from paddle.trainer.PyDataProvider2 import *

MOODS = ["差 broken".split(), "好 sturdy".split()]
PLAIN = "the cable is 很".split()


def set_up(settings, dictionary, **ignored):
    settings.ids = dictionary
    settings.input_types = {"word": sparse_binary_vector(len(dictionary)), "label": integer_value(2)}


@provider(init_hook=set_up, cache=CacheType.CACHE_PASS_IN_MEM)
def labelled(settings, path):
    print >> open("readings.txt", "a"), path
    for label, text in (line.split("\t") for line in file(path)):
        yield {"label": int(label), "word": [settings.ids.get(word, 0) for word in text.split()]}


def set_up_words(settings, dictionary, **ignored):
    settings.ids = dictionary
    settings.input_types = {"word": sparse_binary_vector(len(dictionary))}


@provider(init_hook=set_up_words, should_shuffle=False)
def unlabelled(settings, path):
    for line in file(path):
        yield {"word": map(settings.ids.get, line.split()[1:])}


if __name__ == "__main__":
    random.seed(2)
    file("dict.txt", "w").write("\t1\n".join(["unk"] + PLAIN + sum(MOODS, [])))
    for part, count in ("train", 128), ("test", 10):
        print >> open(part + ".list", "w"), part + ".txt"
        with open(part + ".txt", "w") as out:
            for n in xrange(count):
                words = random.sample(PLAIN, 2) + [random.choice(MOODS[n % 2])]
                print >> out, "%d\t%s" % (n % 2, " ".join(words))
