"""The drawing pad's server: one page, the list of models, and the readings of a picture."""

import base64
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
from PIL import Image

from digitlab.data.pictures import open_pages
from digitlab.errors import DigitlabError
from digitlab.model import reader
from digitlab.model.predictor import Predictor
from digitlab.prediction.pictures import digits_in, longest_for
from digitlab.prediction.readings import read_found, seen_by
from digitlab.tracking.loading import choose_models
from digitlab.tracking.models import load_model
from digitlab.tracking.registry import Version, list_versions
from digitlab.tracking.workspace import Workspace

LARGEST_UPLOAD = 100 * 10**6  # bytes
SIDE = 400  # of the page's canvas, in pixels


class Models:
    """The reader, and the registered versions if there is a workspace."""

    def __init__(self) -> None:
        self.workspace, self.locations = Workspace.if_any(), dict[str, str]()
        # By location, since a URI passes to another model when its own is deleted.
        self.at = functools.lru_cache(8)(functools.partial(load_model, self.workspace))  # type: ignore[arg-type]

    def versions(self) -> list[Version]:
        return list_versions(self.workspace) if self.workspace else []

    def listed(self) -> list[dict[str, str]]:
        """The one that `predict` uses, then the reader, the champions and the rest."""
        titles = {reader.NAME: "the shipped reader"}
        for x in sorted(self.versions(), key=lambda x: not x.is_champion):
            titles[x.uri] = f"{x.name} {x.number}" + (" (champion)" if x.is_champion else "")
        chosen = reader.NAME
        with suppress(DigitlabError):  # there may be several champions
            chosen = choose_models()[1].uri
        return [{"uri": x, "title": titles[x]} for x in sorted(titles, key=lambda x: x != chosen)]

    def load(self, uri: str, is_mid_stroke: bool) -> Predictor:
        if uri == reader.NAME:
            return reader.shipped()
        if not (is_mid_stroke and uri in self.locations):  # the registry is slow for a moving pen
            self.locations = {x.uri: x.location for x in self.versions()}
        if uri not in self.locations:
            raise DigitlabError(f"{uri} is no longer registered: reload the page")
        return self.at(self.locations[uri])


def read(content: bytes, network: Predictor, is_drawn: bool) -> dict[str, Any]:
    shown = None
    if not is_drawn:
        picture = next(open_pages(io.BytesIO(content), "The file", longest_for(network)))
        (small := picture.copy()).thumbnail((2 * SIDE, 2 * SIDE))
        shown = _as_address(small, "jpeg")  # a browser can't show every format
    elif len(content) == SIDE**2:  # the opacity of each pixel
        opacity = np.frombuffer(content, np.uint8).reshape(SIDE, SIDE)
        picture = Image.fromarray(255 - opacity).reduce(2)  # the pen is broad enough for that
        picture.info["full_size"] = SIDE, SIDE
    else:
        raise DigitlabError(f"a drawing has {SIDE**2} bytes, not {len(content)}")
    digits = []
    for x in read_found(digits_in(picture, network), network):
        if x.scores is not None:
            seen = (
                seen_by(network, x) if network.preparation.mean_photo else 1 - seen_by(network, x)
            )
            address = _as_address(Image.fromarray((255 * seen).astype(np.uint8)), "png")
            facts = {
                name: getattr(x, name) for name in ("label", "row", "separator", "unsure", "box")
            }
            digits.append(facts | {"scores": x.scores.tolist(), "seen": address})
    size = picture.info["full_size"]
    return {"classes": network.classes, "digits": digits, "size": size, "picture": shown}


def _as_address(picture: Image.Image, kind: str) -> str:
    picture.save(file := io.BytesIO(), kind)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def create_app() -> FastAPI:
    app, models = FastAPI(openapi_url=None), Models()
    # Another site's page could otherwise reach us under a name of its own.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    app.get("/models")(models.listed)

    @app.exception_handler(DigitlabError)
    def explain(request: Request, error: DigitlabError) -> JSONResponse:
        return JSONResponse({"error": str(error)}, 400)

    @app.get("/")
    def page() -> FileResponse:
        return FileResponse(Path(__file__).with_name("pad.html"))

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
        network = await run_in_threadpool(models.load, model, moving)
        return JSONResponse(await run_in_threadpool(read, bytes(content), network, drawn))

    return app
