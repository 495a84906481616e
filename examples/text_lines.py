"""Text recognition: convolutions, a GRU and CTC read lines that are rendered from a font.

The data holds *.txt files, whose first words make up at most 6,000 lines. It needs Pillow.
"""

import random
import unicodedata

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import _common
import _strips
import sampan as paddle

HEIGHT = 16
CONVOLUTIONS = [((3, 3), (2, 1)), ((3, 3), (2, 2))]
WORDS_IN_A_LINE = 3
MOST_LINES = 6000


def load_fonts(options):
    if options.quick:
        return [ImageFont.load_default()]
    try:
        return [ImageFont.truetype(options.font, size) for size in (11, 12, 13)]
    except OSError:
        raise paddle.DataError(
            f"cannot load the font {options.font}; install fonts-dejavu-core, or use --font"
        ) from None


def check_glyphs(alphabet, font):
    """Characters that a font lacks are all drawn as one box, and could never be told apart."""
    box = bytes(font.getmask("\uffff"))
    if lacking := [c for c in alphabet if c != " " and bytes(font.getmask(c)) == box]:
        raise paddle.DataError(f"the font lacks {''.join(lacking[:20])!r}; use --font")


def render(text, font):
    """Return the text in white on black, a little displaced and noisy."""
    image = Image.new("L", (int(font.getlength(text)) + 6, HEIGHT))
    ImageDraw.Draw(image).text((random.randint(0, 3), random.randint(0, 1)), text, 255, font)
    noise = np.random.default_rng(random.getrandbits(32)).normal(0, 0.1, (HEIGHT, image.width))
    return (np.asarray(image) / 255 + noise).astype(np.float32)


def main(options):
    text = " ".join(_common.read_files(options, "*.txt").values())
    words = unicodedata.normalize("NFC", text).split()
    starts = range(0, len(words), WORDS_IN_A_LINE)
    lines = list(dict.fromkeys(" ".join(words[i : i + WORDS_IN_A_LINE]) for i in starts))
    lines = lines[:MOST_LINES]
    alphabet = sorted(set("".join(lines)))
    fonts = load_fonts(options)
    if not options.quick:
        check_glyphs(alphabet, fonts[0])
    samples = [(render(s, random.choice(fonts)), list(map(alphabet.index, s))) for s in lines]
    rest, test = _common.hold_out(samples, 0.1)
    train, valid = _common.hold_out(rest, 0.05)

    net = _strips.Recognizer(HEIGHT, len(alphabet), CONVOLUTIONS, 16, options.size, depth=1)
    parameters = paddle.parameters.create(net.cost)
    _common.train(
        net.cost,
        parameters,
        train,
        lambda _: {"error": net.error(parameters, valid)},
        passes=options.passes,
        batch_size=16,
        rate=0.01,
        reader=net.reader(lambda: train, 16),
    )
    _common.save(options, net.probabilities, parameters, {"labels": alphabet})
    print(f"test error {net.error(parameters, test):.4f}")


def generate(folder):
    """Write words of one or two digits."""
    (folder / "words.txt").write_text(" ".join(str(random.randrange(40)) for _ in range(3600)))


if __name__ == "__main__":
    parser = _common.command_line(__doc__, passes=4, size=64, saves=True)
    parser.add_argument("--font", default="DejaVuSans.ttf", help="default: %(default)s")
    _common.run(main, parser, generate)
