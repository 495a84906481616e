"""Speech recognition by DeepSpeech2, on strings of clips that are joined at random.

The data holds 16-bit WAV files named TEXT_SPEAKER_TAKE.wav, like the Free Spoken Digit Dataset.
Each character of TEXT is a label. Takes 0 to 4 are the test set, and take 5 is for validation.
`--size 1024 --depth 3` gives the full network.
"""

import io
import random
import re
import wave

import numpy as np

import _common
import _strips
import sampan as paddle

CONVOLUTIONS = [((41, 11), (2, 3)), ((21, 11), (2, 1))]
MOST_CLIPS = 4  # in a string


def read_sound(name, content):
    """Return the samples, with the channels averaged, and their rate."""
    try:
        with wave.open(io.BytesIO(content)) as sound:
            channels, width, rate, count = sound.getparams()[:4]
            frames = sound.readframes(count)
    except (wave.Error, EOFError) as error:
        cause = str(error) or "it ends too soon"
        raise paddle.DataError(f"{name} is not a plain PCM WAV file: {cause}") from None
    if width != 2:
        raise paddle.DataError(f"{name} has {8 * width}-bit sound; convert it to 16 bits")
    if len(frames) != 2 * channels * count:
        raise paddle.DataError(f"{name} is shorter than its header says; save it again")
    if count < rate // 50 or rate < 100:
        raise paddle.DataError(f"{name} must hold 20 ms or more of sound, at 100 Hz or more")
    return np.frombuffer(frames, "<i2").reshape(-1, channels).mean(axis=1), rate


def spectrogram(sound, rate):
    """Return the normalised log power of 20 ms windows, 10 ms apart, as [frequency][time]."""
    length = rate // 50
    windows = np.lib.stride_tricks.sliding_window_view(sound, length)[:: length // 2]
    power = np.log(np.abs(np.fft.rfft(windows * np.hanning(length))) ** 2 + 1).T
    return ((power - power.mean()) / (power.std() + 1e-6)).astype(np.float32)


def read(options):
    """Return (take, spectrogram, text) for each clip."""
    clips, rates = [], {}
    for name, content in _common.read_bytes(options, "*.wav").items():
        parts = re.search(r"([^/_]+)_[^/]*_(\d+)\.[^/]*$", name)
        if not parts:
            raise paddle.DataError(f"{name} is not named like TEXT_SPEAKER_TAKE.wav")
        sound, rate = read_sound(name, content)
        rates[rate] = name
        clips.append((int(parts[2]), spectrogram(sound, rate), parts[1]))
    if len(rates) > 1:
        raise paddle.DataError(f"the clips must have one sampling rate, but there are {rates}")
    return clips


def strings(clips, draws):
    """Join the clips, each once, into samples."""
    clips, samples = draws.sample(clips, len(clips)), []
    while clips:
        group = [clips.pop() for _ in range(min(len(clips), draws.randint(1, MOST_CLIPS)))]
        pictures, texts = zip(*group, strict=True)
        samples.append((np.hstack(pictures), [label for text in texts for label in text]))
    return samples


def main(options):
    clips = read(options)
    alphabet = sorted({letter for *_, text in clips for letter in text})
    parts = {"test": [], "validation": [], "training": []}
    for take, picture, text in clips:
        part = "test" if take < 5 else "validation" if take == 5 else "training"
        parts[part].append((picture, list(map(alphabet.index, text))))
    if not all(parts.values()):
        raise paddle.DataError("there must be clips of a take below 5, of take 5, and of one above")
    test, valid = (strings(parts[name], random.Random(0)) for name in ("test", "validation"))

    filters = max(8, options.size // 32)
    height = len(clips[0][1])
    net = _strips.Recognizer(
        height, len(alphabet), CONVOLUTIONS, filters, options.size, options.depth
    )
    parameters = paddle.parameters.create(net.cost)
    _common.train(
        net.cost,
        parameters,
        strings(parts["training"], random),
        lambda _: {"error": net.error(parameters, valid)},
        passes=options.passes,
        batch_size=16,
        rate=0.01 if options.quick else 0.003,
        reader=net.reader(lambda: strings(parts["training"], random), 16),
    )
    _common.save(options, net.probabilities, parameters, {"labels": alphabet})
    print(f"test error {net.error(parameters, test, paddle.ctc.beam_search):.4f}")


def generate(folder):
    """Write three "words", each a short tone of its own pitch with silence around it."""
    rate, noise = 600, np.random.default_rng(0)
    for take in range(80):
        for word, pitch in zip("abc", (60, 150, 240), strict=True):
            tone = np.sin(2 * np.pi * pitch / rate * np.arange(noise.integers(30, 50)))
            sound = 8000 * np.pad(tone, 20) + noise.normal(0, 50, len(tone) + 40)
            with wave.open(str(folder / f"{word}_tone_{take}.wav"), "wb") as file:
                file.setparams((1, 2, rate, 0, "NONE", ""))
                file.writeframes(sound.astype("<i2").tobytes())


if __name__ == "__main__":
    parser = _common.command_line(__doc__, passes=15, size=96, saves=True)
    parser.add_argument("--depth", type=_common.positive, default=1, help="GRU layers; default: 1")
    _common.run(main, parser, generate)
