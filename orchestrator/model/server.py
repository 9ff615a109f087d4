"""A model behind MLflow's scoring server, in this process, so that no code that was stored with the model runs."""

import json
import os
import socket
from collections.abc import Awaitable, Callable
from typing import Any

import mlflow.models
import mlflow.pyfunc
import uvicorn
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from orchestrator.errors import InputError, Problem
from orchestrator.inference.model import Model
from orchestrator.inference.predictions import json_line
from orchestrator.model import serving

MOST_BYTES = 256 * 2**20


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        why = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        fix = "choose another with --port or --host"
        raise InputError(Problem(f"port {port} of {host} cannot be used: {why}", fix)) from None


def build_app(model: Model) -> Any:
    served = serving.Served(model)
    try:
        served.predict(serving.example(model))  # The first request would wait for the network to be traced.
    except MlflowException as error:
        raise InputError(Problem(f"this model cannot be served: {error.message.removeprefix('inputs[0]: ')}")) from None
    app = scoring_server.init(
        mlflow.pyfunc.PyFuncModel(mlflow.models.Model(signature=serving.signature(model)), served)
    )

    async def one_image(request: Request) -> Response:
        if not _takes_only_images(model):
            return _refusal(404, "this model does not take one image file; send its inputs to /invocations")
        try:
            answers = await run_in_threadpool(served.predict, {serving.IMAGE: [await request.body()]})
        except MlflowException as error:
            return _refusal(400, f"{error.message}\nThe body must be the file itself: curl --data-binary @photo.jpg")
        return Response(json_line(answers.to_dict("records")[0]), media_type="application/json")

    app.add_route("/predict", one_image, methods=["POST"])
    app.middleware("http")(_checked)
    return app


def serve(app: Any, listener: socket.socket) -> None:
    """Until a signal, which uvicorn raises again once it has answered what is under way."""
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def sample_request(model: Model, address: str) -> list[str]:
    """The words of a command that asks the server."""
    if _takes_only_images(model):
        return ["curl", f"{address}/predict", "--data-binary", "@photo.jpg"]
    if table := model.data.table:
        image = {} if table is model.data.kind else {serving.IMAGE: "BASE64"}
        body = json.dumps({"dataframe_records": [image | table.usual_row()]}, ensure_ascii=False)
    else:
        body = "@inputs.json"
    return ["curl", f"{address}/invocations", "-H", "Content-Type: application/json", "-d", body]


def _takes_only_images(model: Model) -> bool:
    return serving.takes_files(model) and not model.data.table


async def _checked(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    """MLflow's server reads a body whole, whatever its size, and fails on one that names no type."""
    if request.method == "POST":
        if "transfer-encoding" in request.headers:
            return _refusal(411, "send the request whole, with a Content-Length")
        if int(request.headers.get("content-length", 0)) > MOST_BYTES:
            return _refusal(413, f"a request may hold {MOST_BYTES >> 20} MB; send fewer samples at a time")
        if request.url.path == "/invocations" and "content-type" not in request.headers:
            return _refusal(415, "give a Content-Type, such as application/json or text/csv")
    return await answer(request)


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"message": message}, status)
