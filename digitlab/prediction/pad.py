"""The drawing pad's server: one page, the list of models, and the readings of a picture."""

import functools
import io
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, JSONResponse

from digitlab.data.pictures import open_picture
from digitlab.errors import DigitlabError
from digitlab.prediction.pictures import digits_in, digits_in_ink
from digitlab.prediction.reading import advice_for, read_found, seen_by
from digitlab.tracking.loading import choose_model
from digitlab.tracking.models import load_model
from digitlab.tracking.registry import list_versions
from digitlab.tracking.workspace import Workspace

LARGEST_UPLOAD = 100 * 10**6  # bytes
SIDE = 400  # of the page's canvas, in pixels


def create_app(workspace: Workspace) -> FastAPI:
    app = FastAPI(openapi_url=None)
    # Another site's page could otherwise reach us under a name of its own.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    # By location, since a URI passes to another model when its own is deleted.
    network_at = functools.lru_cache(8)(functools.partial(load_model, workspace))
    locations: dict[str, str] = {}

    def read(content: bytes, uri: str, is_drawn: bool, is_mid_stroke: bool) -> dict[str, Any]:
        nonlocal locations
        if not (is_mid_stroke and uri in locations):  # the registry is too slow for a moving pen
            locations = {x.uri: x.location for x in list_versions(workspace)}
        if not (location := locations.get(uri)):
            raise DigitlabError(f"{uri} is no longer registered: reload the page")
        network = network_at(location)
        if not is_drawn:
            picture = open_picture(io.BytesIO(content), "The file")
            found, size = digits_in(picture, network), picture.size
        elif len(content) == SIDE**2:  # the opacity of each pixel
            ink, size = np.frombuffer(content, np.uint8).reshape(SIDE, SIDE) > 127, (SIDE, SIDE)
            found = digits_in_ink(ink, network, (0, 0, *size), is_photo=False)
        else:
            raise DigitlabError(f"a drawing has {SIDE**2} bytes, not {len(content)}")
        digits = [
            {name: getattr(x, name) for name in ("label", "row", "separator", "unsure", "box")}
            | {"scores": x.scores.tolist(), "seen": seen_by(network, x).round(2).tolist()}
            for x in read_found(found, network)
            if x.scores is not None
        ]
        advice = advice_for(network)
        return {"classes": network.classes, "digits": digits, "size": size, "advice": advice}

    @app.exception_handler(DigitlabError)
    def explain(request: Request, error: DigitlabError) -> JSONResponse:
        return JSONResponse({"error": str(error)}, 400)

    @app.get("/")
    def page() -> FileResponse:
        return FileResponse(Path(__file__).with_name("pad.html"))

    @app.get("/models")
    def models() -> list[dict[str, Any]]:
        """The model that `predict` uses, then the other champions, then the rest."""
        versions, chosen = list_versions(workspace), None
        with suppress(DigitlabError):  # there may be no champion
            chosen = choose_model().uri
        return [
            {"uri": x.uri, "title": f"{x.name} {x.number}" + " (champion)" * x.is_champion}
            for x in sorted(versions, key=lambda x: (x.uri != chosen, not x.is_champion))
        ]

    @app.post("/read")
    async def upload(
        request: Request, model: str, drawn: bool = False, moving: bool = False
    ) -> JSONResponse:
        content = bytearray()
        async for chunk in request.stream():
            content += chunk
            if len(content) > LARGEST_UPLOAD:
                limit = LARGEST_UPLOAD // 10**6
                raise DigitlabError(f"The file is too large: the limit is {limit} MB")
        return JSONResponse(await run_in_threadpool(read, bytes(content), model, drawn, moving))

    return app
