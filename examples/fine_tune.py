"""Fine-tune a pretrained encoder to classify texts.

The data is a folder or an archive with a file for each class, and a text on each line. A file's
name is its class. Every tenth line is kept for the test.
"""

import argparse
import sys
from pathlib import Path

import _common
import sampan


def main(options):
    train, test = [], []
    for name, contents in _common.read_files(options, options.files).items():
        for number, line in enumerate(filter(str.strip, contents.split("\n")), 1):
            (train if number % 10 else test).append((line.strip(), Path(name).name))
    if not test:
        raise sampan.DataError("no file has the ten lines that are needed for a test")
    model = sampan.tasks.TextClassifier(options.encoder, epochs=options.epochs, seed=options.seed)
    model.fit(*zip(*train, strict=True))
    if options.save:
        model.save(options.save)
    print(f"test accuracy {model.score(*zip(*test, strict=True)):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("data", type=Path, help="a folder, or a zip or tar archive")
    add("--files", default="*", help="a pattern for the names of the classes' files")
    add("--encoder", default="sentence-transformers/all-MiniLM-L6-v2", help="a name or a folder")
    add("--epochs", type=_common.positive, help="if not given, it suits the number of texts")
    add("--encoding", default="utf-8", help="of the files")
    add("--seed", type=_common.positive, default=1, help="of all that is random")
    add("--save", type=_common.new_file, help="a file for sampan.tasks.load")
    try:
        main(parser.parse_args())
    except (sampan.Error, OSError) as error:
        sys.exit(f"{parser.prog}: {error}")
