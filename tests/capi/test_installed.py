"""The installed libraries, headers and packages, and the examples built against them."""

import os
import re
import runpy
import subprocess

import numpy as np
import pytest

import sampan as paddle
from capi.client import CONSTRUCTORS, FUNCTIONS, LIBRARY, PREFIX, ROOT

EXAMPLES = ROOT / "examples"
STRICT = "-pedantic -Wall -Wextra -Werror"
DENSE = [([0.1, 0.2, 0.3, 0.4],), ([-1, 0, 1, 2],)]
SENTENCES = [([3, 1, 4],), ([1, 5],)]
SPARSE = [[(7, 0.5), (250, -2), (999, 3)], [(12, 8)]]
IMAGES = [np.arange(h * w).reshape(1, h, w) % 7 / 4 for h, w in ((8, 8), (5, 9))]


def run(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def test_only_the_c_runtime_is_needed():
    needed = {line.split()[0].split("/")[-1] for line in run("ldd", LIBRARY).splitlines()}
    runtime = r"(linux-vdso|ld-linux[-\w]*|libc|libm|libpthread)\.so\.\d+"
    assert [name for name in needed if not re.fullmatch(runtime, name)] == []


def test_only_the_functions_of_the_headers_are_exported():
    exported = set(run("nm", "-D", "--defined-only", "--just-symbols", LIBRARY).split())
    headers = "".join(path.read_text() for path in PREFIX.glob("include/paddle/*.h"))
    assert exported == set(re.findall(r"^PD_API [^(]*?(\w+)\(", headers, re.MULTILINE))
    bound = [*CONSTRUCTORS, *FUNCTIONS, "error_string", "error_message"]
    assert exported == {f"paddle_{name}" for name in bound}


def test_the_stripped_library_is_under_5_mb(tmp_path):
    run("strip", "-o", tmp_path / "stripped.so", LIBRARY)
    assert (tmp_path / "stripped.so").stat().st_size < 5_000_000


@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11")])
def test_each_c_header_compiles_alone(language, standard):
    headers = sorted(PREFIX.glob("include/paddle/*.h"))
    assert len(headers) == 9
    assert (
        run("cc", f"-std={standard}", *STRICT.split(), "-fsyntax-only", "-x", language, *headers)
        == ""
    )


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with the examples' models, and their programs in c/ and cpp/."""
    folder = tmp_path_factory.mktemp("examples")
    runpy.run_path(str(EXAMPLES / "c" / "make_models.py"))["main"](folder)
    for part in ("c", "cpp"):
        flags = {**os.environ, "CFLAGS": STRICT, "CXXFLAGS": STRICT}
        run(
            "cmake",
            "-S",
            EXAMPLES / part,
            "-B",
            folder / part,
            "-G",
            "Ninja",
            f"-DCMAKE_PREFIX_PATH={PREFIX}",
            env=flags,
        )
        run("cmake", "--build", folder / part)
    return folder


def printed(folder, *command):
    # With an empty environment, no Python can be found.
    lines = run(*command, cwd=folder, env={}).splitlines()
    return [[float(number) for number in line.split()] for line in lines]


def predict(folder, model, *batches):
    loaded = paddle.Model.load(folder / f"{model}.sampan")
    return np.concatenate([loaded.predict(batch) for batch in batches])


@pytest.mark.parametrize(
    ("program", "model", "batches"),
    [
        ("dense", "dense", [DENSE]),
        ("dense_static", "dense", [DENSE]),
        (
            "sparse",
            "sparse",
            [[([(i, 1) for i, _ in row],) for row in SPARSE], [(row,) for row in SPARSE]],
        ),
        ("sequence", "sequence", [SENTENCES]),
        ("nested", "nested", [[([[3, 1], [4]],), ([[1, 5, 9]],)]]),
        ("threads", "sequence", [[(list(range(t + 1)),) for t in range(8)]]),
        ("image", "image", [[(image,)] for image in IMAGES]),
    ],
)
def test_probabilities(built, program, model, batches):
    seen = printed(built, f"c/{program}", f"{model}.sampan")
    np.testing.assert_allclose(seen, predict(built, model, *batches), atol=2e-6)


def test_classic_files(built):
    seen = printed(built, "c/classic_files", "dense.merged", "dense.json", "dense-values")
    np.testing.assert_allclose(seen, predict(built, "dense", DENSE, DENSE), atol=2e-6)


def test_hidden_layer(built):
    values = paddle.parameters.Parameters.load(built / "dense.sampan")
    expected = np.tanh([row for (row,) in DENSE] @ values["_hidden.w0"] + values["_hidden.wbias"])
    np.testing.assert_allclose(
        printed(built, "c/hidden_layer", "dense.sampan"), expected, atol=2e-6
    )


def test_tags(built):
    expected = paddle.Model.load(built / "tags.sampan").predict(SENTENCES).to_lists()
    assert printed(built, "c/tags", "tags.sampan") == expected


@pytest.mark.parametrize("program", ["c/generate", "cpp/generate"])
def test_generation(built, program):
    samples = paddle.Model.load(built / "generate.sampan").generate(SENTENCES)
    expected = [[i, score, *ids] for i, results in enumerate(samples) for ids, score in results]
    for seen, wanted in zip(printed(built, program, "generate.sampan"), expected, strict=True):
        np.testing.assert_allclose(seen, wanted, atol=2e-6)


def test_fine_tuning_learns_and_saves(built):
    seen = np.array(printed(built, "cpp/fine_tune", "sequence.sampan", "tuned.sampan"))
    assert seen[[0, 1, 2], [2, 0, 1]].min() > 0.9
    np.testing.assert_allclose(
        seen, predict(built, "tuned", [*SENTENCES, ([9, 2, 6, 5],)]), atol=2e-6
    )


@pytest.mark.parametrize("way", ["shared", "static", "classic"])
def test_linking_without_cmake(built, way):
    search = {**os.environ, "PKG_CONFIG_PATH": str(PREFIX / "lib" / "pkgconfig")}
    query = ["--static"] if way == "static" else []
    flags = run("pkg-config", "--cflags", "--libs", *query, "sampan", env=search)
    if way == "classic":
        flags = flags.replace("-lsampan", "-lpaddle_capi_shared")
    linking = "-static" if way == "static" else f"-Wl,-rpath,{PREFIX / 'lib'}"
    run("cc", EXAMPLES / "c" / "dense.c", "-o", built / way, linking, *flags.split())
    assert printed(built, built / way, "dense.sampan") == printed(built, "c/dense", "dense.sampan")
