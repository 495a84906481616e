"""What the examples share: their command line, reading text files, and their use of `fit`."""

import argparse
import bz2
import codecs
import gzip
import itertools
import lzma
import math
import os
import random
import sys
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path

import webencodings

import sampan as paddle

DECOMPRESSORS = {".gz": gzip.decompress, ".bz2": bz2.decompress, ".xz": lzma.decompress}
TAR_ENDINGS = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
DAMAGE = (OSError, EOFError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is below 1")
    return int(text)


def new_file(text):
    """Check now, not after the training, that a file can go there."""
    path = Path(text)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"{text} is not a file name in a writable folder")
    return path


def command_line(description, *, passes, size, saves=False):
    """Return a parser of the options that all examples have, with these defaults."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("data", nargs="?", type=Path, help="a folder, or a zip or tar archive")
    source.add_argument("--quick", action="store_true", help="a small model on generated data")
    parser.add_argument("--passes", type=positive, default=passes, help="default: %(default)s")
    if size is None:  # a linear model
        parser.set_defaults(size=None)
    else:
        parser.add_argument("--size", type=positive, help=f"the layers' width; default: {size}")
    parser.add_argument("--encoding", default="utf-8", help="of text files; default: %(default)s")
    parser.add_argument("--seed", type=positive, default=1, help="default: %(default)s")
    if saves:
        parser.add_argument("--save", type=new_file, help="a file for the trained model")
    parser.set_defaults(full_size=size)
    return parser


def run(main, parser, generate):
    """Call `main(options)`. With --quick, `generate(folder)` first writes the data."""
    options = parser.parse_args()
    options.size = options.size or (32 if options.quick else options.full_size)
    paddle.init(seed=options.seed)
    random.seed(options.seed)
    with tempfile.TemporaryDirectory() as folder:
        if options.quick:
            options.data = Path(folder)
            generate(options.data)
        try:
            main(options)
        except (paddle.Error, OSError) as error:
            sys.exit(f"{parser.prog}: {error}")


def _contents(path, wanted):
    """Yield the name and bytes of the file, or of an archive's members, if `wanted(name)`."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if not member.is_dir() and wanted(name := f"{path}/{member.filename}"):
                    yield name, archive.read(member)
    elif path.name.endswith(TAR_ENDINGS):
        with tarfile.open(path) as archive:
            for member in archive:
                if member.isfile() and wanted(name := f"{path}/{member.name}"):
                    yield name, archive.extractfile(member).read()
    elif wanted(str(path)):
        yield str(path), path.read_bytes()


def _uncompressed(name):
    return name.rpartition(".")[0] if Path(name).suffix in DECOMPRESSORS else name


def _decode(name, content, encoding):
    try:  # a byte-order mark outranks the encoding
        fallback = webencodings.Encoding(encoding, codecs.lookup(encoding))
        text, _ = webencodings.decode(content, fallback, "strict")
    except (UnicodeError, LookupError) as error:
        raise paddle.DataError(f"{name}: {error}; name its encoding with --encoding") from None
    # Not splitlines(): it also breaks at characters that occur inside sentences.
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(options, pattern):
    """Return {name: bytes} of the files under `options.data` whose names end like `pattern`.

    Archives are read in place, and a file may have a further ending .gz, .bz2 or .xz.
    """
    root = options.data
    if not root.exists():
        raise paddle.DataError(f"{root} does not exist")

    def wanted(name):
        stem, ending = os.path.splitext(_uncompressed(name))
        spellings = (Path(stem + ending), Path(stem + ending.lower()))
        return any(p.match(pattern) for p in spellings) and not Path(name).name.startswith(".")

    files = {}
    for path in filter(Path.is_file, root.rglob("*") if root.is_dir() else [root]):
        try:
            for name, content in _contents(path, wanted):
                decompress = DECOMPRESSORS.get(Path(name).suffix, bytes)
                files[name] = decompress(content)
        except DAMAGE as error:
            raise paddle.DataError(f"{path} cannot be read: {error}") from None
    if not files:
        raise paddle.DataError(f"{root} holds no file named like {pattern}")
    # A download often lies beside its unpacked copy, which must not count twice.
    return {
        name: content
        for name, content in sorted(files.items())
        if name == _uncompressed(name) or files.get(_uncompressed(name)) != content
    }


def read_files(options, pattern):
    """Return {name: text} of the files that `read_bytes` finds."""
    files = read_bytes(options, pattern)
    return {name: _decode(name, content, options.encoding) for name, content in files.items()}


def read_one(options, pattern):
    """Return the name and the bytes of the one file named like `pattern`."""
    files = read_bytes(options, pattern)
    if len(files) > 1:
        raise paddle.DataError(f"expected one file named like {pattern}, found {', '.join(files)}")
    return files.popitem()


def read_lines(options, pattern):
    """Return the name and the lines, blank ones too, of the one file named like `pattern`."""
    name, content = read_one(options, pattern)
    text = _decode(name, content, options.encoding)
    if not text.strip():
        raise paddle.DataError(f"{name} is empty")
    return name, text.removesuffix("\n").split("\n")


def read_sentences(options, pattern):
    """Yield the blocks of lines between blank ones, each a list of ("file:line number", line)."""
    name, lines = read_lines(options, pattern)
    for blank, block in itertools.groupby(enumerate(lines, 1), lambda row: not row[1].strip()):
        if not blank:
            yield [(f"{name}:{number}", line) for number, line in block]


def hold_out(items, share):
    """Split the items at random, but always alike, into training and validation sets."""
    if len(items) < 2:
        raise paddle.DataError(f"training needs at least 2 samples, but found {len(items)}")
    shuffled = random.Random(0).sample(items, len(items))
    held = math.ceil(share * len(items))
    return shuffled[held:], shuffled[:held]


def batches(samples, size):
    """Return a reader of batches of the samples, in order."""
    return paddle.batch(lambda: samples, size)


def train(
    cost, parameters, samples, validate, *, passes, batch_size, rate, extra_layers=None, reader=None
):
    """Train with Adam, print each pass's cost and `validate(trainer)`, and return the trainer.

    A `reader` makes the batches in place of shuffling, and should give about as many.
    """
    updates = passes * math.ceil(len(samples) / batch_size)

    def schedule(batch):  # a short rise, a plateau, and a fall to zero over the second half
        return rate * min((batch + 1) / (0.02 * updates), 1.0, 2 * max(1 - batch / updates, 0))

    optimizer = paddle.optimizer.Adam(clip_norm=5.0, learning_rate_schedule=schedule)
    trainer = paddle.trainer.SGD(cost, parameters, optimizer, extra_layers=extra_layers)
    reader = reader or paddle.batch(
        paddle.reader.shuffle(lambda: samples, len(samples)), batch_size
    )
    history = trainer.fit(  # as the rate falls to zero, the last weights are the ones to keep
        reader, epochs=passes, patience=None, restore_best=False, metrics=lambda: validate(trainer)
    )
    print(history)
    return trainer


def print_test(figures):
    for name, value in figures.items():
        print(f"test {name} {value:.4f}")


def save(options, output, parameters, vocabularies):
    """With --save, write a model whose metadata maps names to lists of tokens."""
    if options.save:
        metadata = {name: list(vocabulary) for name, vocabulary in vocabularies.items()}
        paddle.Model(output, parameters, metadata).save(options.save)
