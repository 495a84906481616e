"""Cells that a real Jupyter kernel runs, each of them twice."""

import shutil

import nbclient
import nbformat
import pytest
from traitlets.config import Config

CELLS = {
    "data": """
import sampan as paddle
from sampan import activation, data_type, layer
words = layer.data("words", data_type.integer_value_sequence(10))
label = layer.data("label", data_type.integer_value(3))""",
    "network": """summary = layer.pooling(layer.embedding(words, 4))
scores = layer.fc(summary, 3, activation.Softmax(), name="scores")
scores""",
    "cost": """cost = layer.classification_cost(scores, label)
paddle.evaluator.classification_error(scores, label, name="top", top_k=2)""",
    "parameters": "parameters = paddle.parameters.create(cost)\nparameters",
    "train": """trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Adam())
trainer.train(paddle.batch(lambda: [([1, 2], 0), ([3], 1)], 2))""",
    "model": "model = paddle.Model(scores, parameters)\nmodel",
    "diagram": "model.diagram()" if shutil.which("dot") else "pass",
    "edited": """paddle.evaluator.classification_error(scores, label, name="top", top_k=1)
try:
    paddle.topology.Topology(cost)
except paddle.ModelError as error:
    print(error)""",
}


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    """For each cell, the outputs of its first run and of its second."""
    cells = {name: [nbformat.v4.new_code_cell(code) for _ in "12"] for name, code in CELLS.items()}
    notebook = nbformat.v4.new_notebook(cells=[cell for pair in cells.values() for cell in pair])
    with pytest.MonkeyPatch.context() as patch:
        # Socket files, since another process may take a TCP port before the kernel binds it.
        patch.chdir(tmp_path_factory.mktemp("kernel"))
        config = Config(KernelManager={"transport": "ipc"})
        for variable in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
            patch.setenv(variable, str(tmp_path_factory.mktemp("jupyter")))
        nbclient.NotebookClient(notebook, timeout=300, startup_timeout=300, config=config).execute()
    outputs = [cell.outputs for cell in notebook.cells]
    return {name: outputs[2 * i : 2 * i + 2] for i, name in enumerate(CELLS)}


def printed(outputs):
    return "".join(output.get("text", "") for output in outputs)


def test_a_layer_names_its_cell(shown):
    assert [run[0].data["text/plain"] for run in shown["network"]] == [
        f"<fc layer 'scores' (size 3, In[{count}]:2)>" for count in (3, 4)
    ]


def test_training_shows_progress_and_no_warning(shown):
    for run in shown["train"]:
        assert "pass 1/1" in str(run)
        assert "Warning" not in printed(run)


@pytest.mark.parametrize("cell", ["parameters", "model"])
def test_tables_show_inline(shown, cell):
    assert "scores" in shown[cell][1][0].data["text/html"]


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_a_diagram_shows_inline(shown):
    assert ">scores</text>" in shown["diagram"][1][0].data["image/svg+xml"]


def test_an_evaluator_whose_settings_were_edited_is_not_silently_dropped(shown):
    assert "but other settings" in printed(shown["edited"][0])
