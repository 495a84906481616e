"""From what the command was given to something to serve."""

import os

from sampan import pretrained, tasks
from sampan._formats import model_file
from sampan._model import Model
from sampan._server import encoders
from sampan._server.bare_model import BareModel
from sampan._server.estimators import TaskPredictor
from sampan._server.predict import Predictor
from sampan.pretrained import Encoder


def load(name: str, precision: str | None) -> tuple[Predictor, Encoder | None]:
    """Return what answers `/predict` and, for the other routes, the encoder if it is one."""
    if not os.path.isfile(name):
        model_file.refuse_fluid_model(name)
        encoder = pretrained.load(name, precision)
        return encoders.predictor_of(encoder), encoder
    model, title = Model.load(name, precision), f"the file {name!r}"
    if (estimator := tasks._estimator_in(model, title)) is not None:
        return TaskPredictor(estimator), None
    match model.metadata:
        case {"encoder": {"config": _, "tokenizer": _}}:
            encoder = Encoder._from_model(model, title)
            return encoders.predictor_of(encoder), encoder
    return BareModel(model), None
