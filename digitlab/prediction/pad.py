"""The drawing pad's server: one page, the list of models, and a picture's readings."""

import functools
import io
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, JSONResponse

from digitlab.data.pictures import open_picture
from digitlab.errors import DigitlabError
from digitlab.model.network import Network
from digitlab.prediction.ink import LONGEST
from digitlab.prediction.reading import read_picture, seen_by
from digitlab.tracking.models import load_model
from digitlab.tracking.registry import list_versions
from digitlab.tracking.workspace import Workspace

LARGEST_UPLOAD = 100 * 10**6  # bytes


def create_app(workspace: Workspace) -> FastAPI:
    app = FastAPI(openapi_url=None)
    # Another site's page could otherwise reach us under a name of its own.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])

    @functools.lru_cache(8)
    def network_at(uri: str) -> Network:
        for version in list_versions(workspace):
            if version.uri == uri:
                return load_model(workspace, version.location)
        raise DigitlabError(f"{uri} is not registered: reload the page")

    def read(content: bytes, uri: str) -> dict[str, Any]:
        network = network_at(uri)
        picture = open_picture(io.BytesIO(content), "The file", LONGEST)
        digits = [
            {
                "label": reading.label,
                "row": reading.row,
                "scores": reading.scores.tolist(),
                "seen": seen_by(network, reading).astype(float).round(2).tolist(),
            }
            for reading in read_picture(picture, network, "")
            if reading.scores is not None
        ]
        return {"classes": network.classes, "digits": digits}

    @app.exception_handler(DigitlabError)
    def explain(request: Request, error: DigitlabError) -> JSONResponse:
        return JSONResponse({"error": str(error)}, 400)

    @app.get("/")
    def page() -> FileResponse:
        return FileResponse(Path(__file__).with_name("pad.html"))

    @app.get("/models")
    def models() -> list[dict[str, Any]]:
        versions = sorted(list_versions(workspace), key=lambda version: not version.is_champion)
        return [
            {"uri": x.uri, "title": f"{x.name} {x.number}" + " (champion)" * x.is_champion}
            for x in versions
        ]

    @app.post("/read")
    async def upload(request: Request, model: str) -> dict[str, Any]:
        content = bytearray()
        async for chunk in request.stream():
            content += chunk
            if len(content) > LARGEST_UPLOAD:
                raise DigitlabError(
                    f"The file is too large: the limit is {LARGEST_UPLOAD // 10**6} MB"
                )
        return await run_in_threadpool(read, bytes(content), model)

    return app
